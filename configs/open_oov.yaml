# The open-vocabulary recipe under Noh et al.'s test: some visual words are held out of VQA v2's
# training questions, and the model knows them from Visual Genome alone.
data:
  class_path: datamodules.OOVDataModule
  init_args:
    dataset: {class_path: datamodules.VQAv2, init_args: {root: data/vqa}}
    visual_genome: {class_path: datamodules.VisualGenome, init_args: {root: data/visual_genome, min_count: 10}}
    test_on: mixed
pretrain_model:
  class_path: lightning_modules.ClozePretraining
  init_args:
    schedule: {learning_rate: 0.004, weight_decay: 0.2, warmup_steps: 30, epochs: 9, min_steps: 100, max_steps: 20000, validations: 2}
model:
  class_path: lightning_modules.Supervised
  init_args:
    network: {classifier: text_tied, question_size: 256, attention_size: 64, fused_size: 512, classifier_size: 512, members: 2, dropout: 0.5, input_dropout: 0.2}
    replay: 1.0
    unseen_share: 0.1
    schedule: {learning_rate: 0.004, weight_decay: 0.2, warmup_steps: 30, epochs: 8, min_steps: 200, max_steps: 40000, validations: 2}
