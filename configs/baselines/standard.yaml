# The same network, trained on questions alone, with every answer in the loss.
# Give it after transfer_oov.yaml or transfer_mixed.yaml.
pretrain_model: null
model:
  class_path: lightning_modules.Supervised
