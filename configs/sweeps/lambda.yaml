# The weights of Eq. 8, from about a tenth of the paper's to a hundred times them or more.
#   wandb sweep configs/sweeps/lambda.yaml        with a W&B server
#   python cli.py sweep configs/sweeps/lambda.yaml   without one
program: cli.py
method: bayes
run_cap: 30
metric: {name: val/best_score, goal: maximize}
parameters:
  model.lambda_j: {distribution: log_uniform_values, min: 0.0025, max: 2.5}
  model.lambda_mm: {distribution: log_uniform_values, min: 0.001, max: 1.0}
  model.lambda_adv: {distribution: log_uniform_values, min: 0.0003, max: 0.3}
  model.gamma_v: {distribution: uniform, min: 0.0, max: 2.0}
  model.gamma_q: {distribution: uniform, min: 0.0, max: 2.0}
  model.gamma_c: {distribution: log_uniform_values, min: 0.0001, max: 1.0}
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config
  - configs/da_vizwiz.yaml
  - --config
  - configs/overlays/wandb.yaml
  - ${args}
