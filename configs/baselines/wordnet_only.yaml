# Figure 6: pretraining on WordNet groups alone.
# Give it after transfer_oov.yaml or transfer_mixed.yaml.
pretrain_model:
  init_args:
    tasks: wordnet
