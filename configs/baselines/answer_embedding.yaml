# No pretraining: the network predicts a word vector, which is compared with each answer's.
# Give it after transfer_oov.yaml or transfer_mixed.yaml.
pretrain_model: null
model:
  class_path: lightning_modules.SeenAnswersOnly
  init_args:
    network: {classifier: answer_embedding}
