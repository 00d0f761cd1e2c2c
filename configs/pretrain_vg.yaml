# Noh et al. 2019: pretrain the task-conditional classifier, with the authors' sizes and schedule.
# transfer_oov.yaml does this by itself; this config is for a classifier to keep and reuse.
data:
  class_path: datamodules.VisualGenomeDataModule
  init_args:
    visual_genome:
      class_path: datamodules.VisualGenome
      init_args: {root: data/visual_genome, max_tokens: 10, labelled_boxes: false}
    vqa: {class_path: datamodules.VQAv2, init_args: {root: data/vqa}}
    batch_size: 512
model:
  class_path: lightning_modules.Pretraining
  init_args:
    network: {question_size: 1024, attention_size: 1024, fused_size: 1024, classifier_size: 2048, grid_size: 0, dropout: 0.5, input_dropout: 0.2}
    schedule: {learning_rate: 0.001, decay: none, clip: 20, epochs: 30, max_steps: 4800}
