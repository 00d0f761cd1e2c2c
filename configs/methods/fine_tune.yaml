# The source model, fine-tuned on the target. Give it after da_vizwiz.yaml or da_custom.yaml.
model:
  class_path: lightning_modules.Supervised
