# WDGRL+ (Shen et al. 2018), then fine-tuning. Give it after any da_*.yaml.
align_model:
  class_path: lightning_modules.SharedAlignment
  init_args:
    adversary: {class_path: lightning_modules.WassersteinCritic}
    weight: 1.0
    schedule: {learning_rate: 0.0001, decay: none, epochs: 4, min_steps: 100, max_steps: 10000, validations: 2}
model:
  class_path: lightning_modules.Supervised
