# Table 5's "MMD on V and Q, CLS": no joint MMD and no discriminator.
# Give it after da_vizwiz.yaml or da_custom.yaml.
model:
  init_args:
    lambda_j: 0
    lambda_adv: 0
