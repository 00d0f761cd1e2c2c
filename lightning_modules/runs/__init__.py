"""The commands that train and evaluate, and the folders that they leave."""
