"""Variants, the training loop and the runner."""
