"""The frozen trunk's output for photos under a bias, computed live or read from the cache."""
