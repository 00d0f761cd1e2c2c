# What `python -m benchmarks.adaptation --tune N` searches, in W&B's sweep syntax.
# `full` and `mmd_modalities` add their weights from configs/sweeps/lambda.yaml.
target_only: &rate
  model.schedule.learning_rate: {distribution: log_uniform_values, min: 0.001, max: 0.006}
fine_tune: *rate
dann:
  <<: *rate
  align_model.weight: {distribution: log_uniform_values, min: 0.03, max: 1}
  align_model.schedule.learning_rate: {distribution: log_uniform_values, min: 0.001, max: 0.03}
adda:
  <<: *rate
  align_model.schedule.learning_rate: {distribution: log_uniform_values, min: 0.000003, max: 0.0003}
wdgrl:
  <<: *rate
  align_model.weight: {distribution: log_uniform_values, min: 0.003, max: 1}
  align_model.schedule.learning_rate: {distribution: log_uniform_values, min: 0.00003, max: 0.001}
sdt:
  <<: *rate
  model.lambda_confusion: {distribution: log_uniform_values, min: 0.001, max: 0.3}
  model.lambda_soft: {distribution: log_uniform_values, min: 0.03, max: 3}
  model.gamma_c: {distribution: log_uniform_values, min: 0.01, max: 1}
mmd_modalities: *rate
full: *rate
