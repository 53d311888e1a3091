"""Class activation maps of any Keras classifier."""
