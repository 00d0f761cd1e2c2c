# The target's questions alone. Give it after da_vizwiz.yaml or da_custom.yaml.
source_model: null
model:
  class_path: lightning_modules.Supervised
