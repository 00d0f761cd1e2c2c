# Written by `python -m benchmarks.adaptation --tune N`.
target_only:
  settings: {model.schedule.learning_rate: 0.0022}
  validation_scores: [12.61, 12.83, 12.28, 12.83, 13.06, 12.17]
fine_tune:
  settings: {model.schedule.learning_rate: 0.0024}
  validation_scores: [16.85, 16.63, 17.75, 16.29, 15.29, 16.18]
dann:
  settings: {}
  validation_scores: [17.08, 17.08, 16.85, 14.73, 16.63, 15.96]
adda:
  settings: {align_model.schedule.learning_rate: 1.8e-05, model.schedule.learning_rate: 0.0011}
  validation_scores: [14.84, 15.51, 16.63, 14.96, 15.74, 16.63]
wdgrl:
  settings: {align_model.schedule.learning_rate: 0.00044, align_model.weight: 0.092,
    model.schedule.learning_rate: 0.0014}
  validation_scores: [15.4, 15.51, 16.07, 15.62, 14.29, 15.62]
sdt:
  settings: {}
  validation_scores: [18.3, 15.74, 16.96, 16.18, 17.3, 16.52]
mmd_modalities:
  settings: {model.gamma_c: 0.038, model.gamma_q: 1.2, model.gamma_v: 1.7, model.lambda_mm: 0.05,
    model.schedule.learning_rate: 0.0036}
  validation_scores: [15.96, 16.52, 16.41, 14.4, 16.18, 16.63]
full:
  settings: {model.gamma_c: 0.71, model.gamma_q: 0.7, model.gamma_v: 1.6, model.lambda_adv: 0.00057,
    model.lambda_j: 0.55, model.lambda_mm: 0.0017, model.schedule.learning_rate: 0.0012}
  validation_scores: [16.07, 15.51, 16.07, 17.19, 15.29, 16.52]
