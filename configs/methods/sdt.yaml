# SDT (Tzeng et al. 2015). Give it after any da_*.yaml.
model:
  class_path: lightning_modules.SimultaneousTransfer
  init_args:
    lambda_confusion: 0.01
    lambda_soft: 0.1
    gamma_c: 1.0
    adversary: {class_path: lightning_modules.DomainConfusion, init_args: {hidden_sizes: []}}
