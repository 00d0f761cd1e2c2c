# Noh et al. 2019, section 5.4: a frozen and a fine-tuned classifier, tested on seen and unseen
# answers together. Otherwise as transfer_oov.yaml, whose pretraining it shares.
data:
  class_path: datamodules.OOVDataModule
  init_args:
    dataset: {class_path: datamodules.VQAv2, init_args: {root: data/vqa}}
    visual_genome:
      class_path: datamodules.VisualGenome
      init_args: {root: data/visual_genome, max_tokens: 10, labelled_boxes: false}
    test_on: mixed
    batch_size: 512
pretrain_model:
  class_path: lightning_modules.Pretraining
  init_args:
    schedule: {learning_rate: 0.001, decay: none, clip: 20, epochs: 30, max_steps: 4800}
model:
  class_path: lightning_modules.TwoClassifierTransfer
  init_args:
    network: {question_size: 1024, attention_size: 1024, fused_size: 1024, classifier_size: 2048, grid_size: 0, dropout: 0.5, input_dropout: 0.2}
    loss: sigmoid
    schedule: {learning_rate: 0.001, decay: none, clip: 20, epochs: 10, max_steps: 6500, validations: 16}
