# DANN+ (Ganin et al. 2016), then fine-tuning. Give it after any da_*.yaml.
align_model:
  class_path: lightning_modules.SharedAlignment
  init_args:
    adversary:
      class_path: lightning_modules.ReversedDiscriminator
      init_args: {hidden_sizes: [1024, 1024], ramp: true}
    weight: 0.5  # The mean of the two domains' losses
    schedule: {optimiser: sgd, learning_rate: 0.01, decay: inverse, epochs: 4, min_steps: 100, max_steps: 10000, validations: 2}
model:
  class_path: lightning_modules.Supervised
