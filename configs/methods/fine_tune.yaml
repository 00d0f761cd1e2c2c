# The source model, fine-tuned on the target. Give it after any da_*.yaml.
model:
  class_path: lightning_modules.Supervised
