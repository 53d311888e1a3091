"""Sensor noise."""

import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng


class Noise(SimulatedBias):
    """The level is the standard deviation at mid-grey, out of 255. Half of that variance grows with light."""

    name = "noise"
    axis_label = "Noise σ"
    symbol = "noise"
    levels: tuple[float, ...] = (0.0, 20.0, 40.0, 60.0, 80.0)
    limits = (0.0, 255.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        spread = level * np.sqrt(0.5 + image / 255)
        return image + spread * photo_rng(image, level).standard_normal(image.shape, np.float32)
