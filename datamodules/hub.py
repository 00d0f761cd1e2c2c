"""Loading a Hugging Face model's parts, by hub name or from a folder."""

import hashlib
import os
from typing import Any

from datamodules.cache import digest
from datamodules.errors import InputError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
# Otherwise transformers asks the hub to convert models that have no safetensors file.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")


def pretrained(auto_class: str, name: str, **options: Any) -> Any:
    """Call `transformers.<auto_class>.from_pretrained`. A model's own code is never run."""
    import transformers  # Takes seconds, and runs from a warm cache never need it.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        loader = getattr(transformers, auto_class)
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot load the model '{name}': {str(error).strip().splitlines()[0]}\n"
            "Give the name of a model on huggingface.co or, offline, a folder that holds it."
        ) from error


def weights_digest(model: Any) -> str:
    """Tells one float32 model from another, whatever their layers are called."""
    samples = [
        hashlib.sha256(weight.detach().flatten()[:4096].numpy().tobytes()).hexdigest()
        for key, weight in model.named_parameters()
        if not key.startswith("pooler")
    ]
    return digest(sorted(samples))
