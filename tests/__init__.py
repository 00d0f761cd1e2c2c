"""Settings that must stand before torch, nltk or the hub client is imported."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = __path__[0]  # Holds no model, so that no test can lean on one.
os.environ["WANDB_MODE"] = "offline"
os.environ["OMP_NUM_THREADS"] = "1"
