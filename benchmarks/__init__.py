"""Experiments that run through the same code as the command line."""
