"""Dataset builders, one script each."""
