"""Real pairs of clean and degraded photos."""

import numpy as np

from dcam.biases.bias import Bias
from dcam.data.example import Example
from dcam.data.images import decode


class Pairs(Bias):
    """Level 0 is the clean photo and 1 its degraded partner. There is nothing between."""

    name = "pairs"
    axis_label = "0 clean, 1 degraded"
    levels = (0.0, 1.0)
    is_continuous = False

    def render(self, example: Example, level: float) -> np.ndarray:
        return decode(example.degraded[0] if level else example.image)

    def describe(self, level: float) -> str:
        return "degraded" if level else "clean"
