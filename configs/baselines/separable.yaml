# A visual and a language classifier whose logits are summed, pretrained and then frozen.
# Give it after transfer_oov.yaml or transfer_mixed.yaml.
model:
  class_path: lightning_modules.Transfer
  init_args:
    network: {classifier: separable}
