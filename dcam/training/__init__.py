"""Debiased-CAM's training. Read `method.py` (the loss), then `recipes.py`, `step.py` and `loop.py`."""
