# Also log to Weights & Biases. Give it after any config; WANDB_MODE=offline keeps it local.
trainer:
  logger:
    class_path: pytorch_lightning.loggers.WandbLogger
    init_args: {project: vqa-transfer}
