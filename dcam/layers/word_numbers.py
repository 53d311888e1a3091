"""The two word numbers that every vocabulary reserves. Rows of word numbers are padded with -1."""

END = 0
"""Ends a caption, and is also the decoder's first input."""
UNKNOWN = 1
