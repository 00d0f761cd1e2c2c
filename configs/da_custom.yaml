# Multi-modal domain adaptation between your own folders:
#   python cli.py fit --config configs/da_custom.yaml --data.source DIR --data.target DIR
# Lengths are in epochs within a floor and a cap, so they follow the size of the data.
data:
  class_path: datamodules.DomainPair
source_model:
  class_path: lightning_modules.Supervised
  init_args:
    schedule: {learning_rate: 0.001, weight_decay: 0.1, epochs: 6, min_steps: 200, max_steps: 30000, warmup_steps: 50}
model:
  class_path: lightning_modules.MultiModalAdaptation
  init_args:
    schedule: {learning_rate: 0.001, weight_decay: 0.1, epochs: 8, min_steps: 100, max_steps: 12000, warmup_steps: 20}
