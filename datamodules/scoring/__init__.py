"""The VQA score on plain strings."""
