# ADDA+ (Tzeng et al. 2017), then fine-tuning. Give it after any da_*.yaml.
align_model:
  class_path: lightning_modules.SeparateAlignment
  init_args:
    adversary: {class_path: lightning_modules.FlippedLabels}
    schedule: {learning_rate: 0.0002, momentum: 0.5, decay: none, epochs: 4, min_steps: 100, max_steps: 10000, validations: 2}
model:
  class_path: lightning_modules.Supervised
