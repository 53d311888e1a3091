"""Figures, the HTML page and the closing table."""
