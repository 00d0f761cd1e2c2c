# The split as Noh et al. made it: train and val pooled and dealt by question, and no image kept
# out of pretraining. Give it after transfer_oov.yaml or transfer_mixed.yaml.
data:
  init_args:
    protocol: authors
