"""Debiased-CAM's training, for any recipe. Read `method.py` (the loss), then `step.py` and `loop.py`."""
