"""Reading any Keras model: its file, layers, grids and logits."""
