"""Metrics, intervals and result tables."""
