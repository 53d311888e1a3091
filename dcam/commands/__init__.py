"""The `dcam` command. Nothing here loads TensorFlow before the flags are parsed."""
