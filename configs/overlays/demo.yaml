# Shrinks configs/da_vizwiz.yaml for `cli.py demo`. The method and its weights stay the same.
data:
  init_args:
    backbone: microsoft/resnet-18
    windows: [1, 3]
    batch_size: 64
source_model:
  init_args:
    schedule: {warmup_steps: 50, decay_every: 400, max_steps: 600}
model:
  init_args:
    network: {question_size: 128, attention_size: 128, fused_size: 256, classifier_size: 256, grid_size: 128, dropout: 0.2}
    schedule: {warmup_steps: 30, decay_every: 200, max_steps: 300}
    adversary: {init_args: {hidden_sizes: [256]}}
