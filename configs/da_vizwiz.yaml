# Xu et al. 2020: VQA v2 to VizWiz, with the paper's sizes, loss weights and schedule.
# docs/adaptation.md lists what the paper leaves open, and each departure from it.
data:
  class_path: datamodules.DomainPair
  init_args:
    source: {class_path: datamodules.VQAv2, init_args: {root: data/vqa}}
    target: {class_path: datamodules.VizWiz, init_args: {root: data/vizwiz}}
    backbone: microsoft/resnet-50  # 2048 features on a 7 x 7 grid
    windows: [1, 3, 4, 5, 7]  # 100 regions
    question_tokens: 24
    max_answers: 3000
    batch_size: 128
    source_questions_per_image: 8  # For speed; docs/speed.md has its effect on the score.
source_model:
  class_path: lightning_modules.Supervised
  init_args:
    schedule: &paper
      optimiser: adamax
      learning_rate: 0.01
      warmup_steps: 2000
      decay: step
      decay_every: 4000
      decay_factor: 0.15
      clip: 0.25
      epochs: 80
      max_steps: 12000
model:
  class_path: lightning_modules.MultiModalAdaptation
  init_args:
    network:
      question_size: 1024
      attention_size: 1024
      fused_size: 4096
      classifier_size: 2048
      grid_size: 2048
      dropout: 0.5
      input_dropout: 0.2
    schedule: *paper
    lambda_j: 0.025
    lambda_mm: 0.008
    lambda_adv: 0.003
    gamma_v: 0.8
    gamma_q: 1.0
    gamma_c: 0.001
    adversary: {class_path: lightning_modules.ReversedDiscriminator, init_args: {hidden_sizes: [2048]}}
