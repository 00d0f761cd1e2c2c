# Xu et al.'s method and network, at sizes for some thousands of questions:
#   python cli.py fit --config configs/da_small.yaml --data.source DIR --data.target DIR
# Lengths are in epochs within a floor and a cap, so they follow the size of the data.
data:
  class_path: datamodules.DomainPair
source_model:
  class_path: lightning_modules.Supervised
  init_args:
    schedule: {learning_rate: 0.0015, weight_decay: 0.3, warmup_steps: 50, epochs: 11, min_steps: 200, max_steps: 40000}
model:
  class_path: lightning_modules.MultiModalAdaptation
  init_args:
    network: {rows_from_words: true}
    schedule: {learning_rate: 0.003, weight_decay: 0.1, warmup_steps: 20, epochs: 12, min_steps: 150, max_steps: 12000}
    lambda_j: 0.025
    lambda_mm: 0.008
    lambda_adv: 0.003
    gamma_v: 0.8
    gamma_q: 1.0
    gamma_c: 0.001
