"""Sensor noise."""

import functools

import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.shortcuts import with_noise


class Noise(SimulatedBias):
    """The level is the standard deviation at mid-grey, out of 255. Half of that variance grows with light."""

    name = "noise"
    axis_label = "Noise σ"
    symbol = "noise"
    levels: tuple[float, ...] = (0.0, 20.0, 40.0, 60.0, 80.0)
    limits = (0.0, 255.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return _noisy(level, image, photo_rng(image, level).standard_normal(image.shape, np.float32))

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        return with_noise(image, photo_rng(image, level), functools.partial(_noisy, level))


def _noisy(level: float, values: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return values + level * np.sqrt(0.5 + values / 255) * normals
