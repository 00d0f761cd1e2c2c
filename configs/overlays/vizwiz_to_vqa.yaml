# Table 8: the reverse direction. Give it after da_vizwiz.yaml.
data:
  init_args:
    source: {class_path: datamodules.VizWiz, init_args: {root: data/vizwiz}}
    target: {class_path: datamodules.VQAv2, init_args: {root: data/vqa}}
