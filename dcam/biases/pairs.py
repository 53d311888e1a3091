"""Real pairs of clean and degraded photos."""

from typing import TYPE_CHECKING

import numpy as np

from dcam.biases.bias import Bias
from dcam.biases.restoring import stretched
from dcam.data.images import decode

if TYPE_CHECKING:
    from dcam.data.dataset import Photos
    from dcam.data.example import Example


class Pairs(Bias):
    """Level 0 is the clean photo and 1 its degraded partner. There is nothing between."""

    name = "pairs"
    axis_label = "Photos"
    levels = (0.0, 1.0)
    is_continuous = False
    repair = "a contrast stretch"

    def render(self, example: "Example", level: float) -> np.ndarray:
        return decode(example.degraded[0] if level else example.image)

    def draw_levels(self, photos: "Photos", rng: np.random.Generator) -> np.ndarray:
        return np.ones(len(photos), np.float32)

    def describe(self, level: float) -> str:
        return "degraded" if level else "clean"

    def tick(self, level: float) -> str:
        return self.describe(level)

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)
