"""Underexposure."""

import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.restoring import stretched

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
        kept = 2.0**-level
        photons = (image / 255) ** _GAMMA * _PHOTONS_AT_WHITE * kept
        # The spread of keeping each photon by chance, which vanishes as the level does.
        photons += np.sqrt(photons * (1 - kept)) * photo_rng(image, level).standard_normal(image.shape, "f4")
        return 255 * (photons.clip(0) / _PHOTONS_AT_WHITE) ** (1 / _GAMMA)

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)
