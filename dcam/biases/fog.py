"""Fog."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.restoring import stretched

_AIRLIGHT = 220.0


class Fog(SimulatedBias):
    """The level is the mean optical depth: `exp(-level)` of the contrast is left. It varies in patches."""

    name = "fog"
    axis_label = "Fog depth"
    symbol = "fog"
    levels: tuple[float, ...] = (0.0, 0.75, 1.5, 2.25, 3.0)
    limits = (0.0, 8.0)
    repair = "a contrast stretch"

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        patches = photo_rng(image).uniform(0.7, 1.3, (4, 4)).astype(np.float32)
        depth = level * cv2.resize(patches, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return _AIRLIGHT + (image - _AIRLIGHT) * np.exp(-depth)[..., None]

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)
