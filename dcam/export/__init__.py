"""Writing a model for another runtime. `formats.py` lists them."""
