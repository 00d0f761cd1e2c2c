# Figure 6: pretraining on blanked descriptions alone.
# Give it after transfer_oov.yaml or transfer_mixed.yaml.
pretrain_model:
  init_args:
    tasks: descriptions
