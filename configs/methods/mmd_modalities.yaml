# Table 5's "MMD on V and Q, CLS": no joint MMD and no discriminator.
# Give it after any da_*.yaml.
model:
  init_args:
    lambda_j: 0
    lambda_adv: 0
