# Train on every GPU of the machine. Give it after any config.
trainer:
  strategy: ddp
  devices: auto
