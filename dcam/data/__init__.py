"""Photos, datasets and the features made from them."""
