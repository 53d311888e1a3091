"""The biased photos of a privacy bundle."""

from typing import Any

import numpy as np

from dcam.biases import simulated
from dcam.biases.bias import Bias
from dcam.data.dataset import Photos
from dcam.data.example import Example
from dcam.data.images import decode


class Bundled(Bias):
    """The owner applied the bias: each photo has one drawn level, and test photos every fixed one but 0."""

    has_clean_photos = False

    def __init__(self, config: dict[str, Any]) -> None:
        self._original = simulated(config["name"], config["levels"])
        self.name, self.axis_label = self._original.name, self._original.axis_label
        self.symbol, self.levels = self._original.symbol, tuple(self._original.few_levels(0))

    @property
    def span(self) -> tuple[float, float]:
        return self._original.span

    def draw_levels(self, photos: Photos, rng: np.random.Generator) -> np.ndarray:
        return np.array([photos[position].level for position in range(len(photos))], np.float32)

    def render(self, example: Example, level: float) -> np.ndarray:
        if not example.degraded:
            return decode(example.image)
        return decode(example.degraded[np.abs(np.subtract(self.levels, level)).argmin()])
