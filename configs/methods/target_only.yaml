# The target's questions alone. Give it after any da_*.yaml.
pretrain_model: null
source_model: null
model:
  class_path: lightning_modules.Supervised
