"""What Python users call: `debias`, `load` and the model that they return."""
