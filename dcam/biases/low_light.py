"""Underexposure."""

import functools

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.restoring import stretched
from dcam.biases.shortcuts import with_noise

_GAMMA, _PHOTONS_AT_WHITE = 2.2, 2000


class LowLight(SimulatedBias):
    """The level is in stops: each halves the light. The fewer photons that remain are noisier."""

    name = "low_light"
    axis_label = "Stops darker"
    symbol = "stops"
    levels: tuple[float, ...] = (0.0, 1.5, 3.0, 4.5, 6.0)
    limits = (0.0, 12.0)
    repair = "a contrast stretch"

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return _darkened(level, image, photo_rng(image, level).standard_normal(image.shape, np.float32))

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        return with_noise(image, photo_rng(image, level), functools.partial(_darkened, level))

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)


def _darkened(stops: float, values: np.ndarray, normals: np.ndarray) -> np.ndarray:
    kept = 2.0**-stops
    photons = (values / 255) ** _GAMMA * _PHOTONS_AT_WHITE * kept
    # The spread of keeping each photon by chance, which vanishes as the level does.
    photons = photons + np.sqrt(photons * (1 - kept)) * normals
    return 255 * cv2.pow(np.maximum(photons / _PHOTONS_AT_WHITE, 1e-12), 1 / _GAMMA)
