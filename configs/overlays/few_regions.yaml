# Sizes and schedules for a few thousand labelled images, in place of Visual Genome's 108,077.
# Give it after transfer_oov.yaml or transfer_mixed.yaml, and before a baseline.
data:
  init_args:
    visual_genome:
      init_args: {min_count: 10, max_tokens: 24, labelled_boxes: true}
    batch_size: 128
pretrain_model:
  init_args:
    schedule: {learning_rate: 0.002, decay: cosine, warmup_steps: 20, weight_decay: 0.1, epochs: 10, min_steps: 100, validations: 3}
model:
  init_args:
    network: {question_size: 256, attention_size: 256, fused_size: 768, classifier_size: 512, dropout: 0.3, input_dropout: 0.2, rows_from_words: true}
    from_blank_encoder: true
    logit_margin: 1.5
    schedule: {learning_rate: 0.002, decay: cosine, warmup_steps: 20, epochs: 5, min_steps: 100, validations: 4}
