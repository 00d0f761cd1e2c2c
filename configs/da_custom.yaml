# The open-vocabulary recipe on your own folders: regions, then the source, then the target.
#   python cli.py fit --config configs/da_custom.yaml --data.source DIR --data.target DIR
# Lengths are in epochs within a floor and a cap, so they follow the size of the data.
data:
  class_path: datamodules.DomainPair
pretrain_model:
  class_path: lightning_modules.ClozePretraining
  init_args:
    schedule: {learning_rate: 0.004, weight_decay: 0.2, warmup_steps: 30, epochs: 9, min_steps: 100, max_steps: 20000, validations: 2}
source_model:
  class_path: lightning_modules.Supervised
  init_args:
    replay: 0.5
    schedule: {learning_rate: 0.004, weight_decay: 0.2, warmup_steps: 30, epochs: 8, min_steps: 200, max_steps: 40000, validations: 4}
model:
  class_path: lightning_modules.MultiModalAdaptation
  init_args:
    network: {classifier: text_tied, question_size: 256, attention_size: 64, fused_size: 512, classifier_size: 512, members: 2, dropout: 0.5, input_dropout: 0.2}
    schedule: {learning_rate: 0.0015, weight_decay: 0.2, warmup_steps: 30, epochs: 10, min_steps: 100, max_steps: 12000, validations: 4}
    gamma_c: 0.5
