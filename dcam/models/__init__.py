"""Backbones, the debiased network and the model folder."""
