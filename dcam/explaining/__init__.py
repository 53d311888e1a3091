"""Maps of any classifier, and of photo files."""
