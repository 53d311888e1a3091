"""A colour cast, as from light of another temperature than the camera assumed."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias

_NEUTRAL = 6600
# A black body's colour in sRGB, for the CIE 1964 10° observer. 1000 K, 10200 K and 12000 K are Mitchell
# Charity's values; the others, from Planck's law, equal his where we could compare.
_COLOURS = {
    1000: (255, 56, 0),
    1400: (255, 93, 0),
    1800: (255, 124, 0),
    2000: (255, 137, 18),
    2200: (255, 147, 45),
    2600: (255, 165, 79),
    3000: (255, 180, 107),
    3600: (255, 199, 143),
    4200: (255, 213, 173),
    4800: (255, 225, 198),
    5400: (255, 235, 220),
    6000: (255, 243, 239),
    6600: (254, 249, 255),
    7200: (240, 241, 255),
    7800: (230, 235, 255),
    8400: (221, 230, 255),
    9000: (214, 225, 255),
    10200: (206, 217, 255),
    12000: (195, 209, 255),
}


class ColourTemperature(SimulatedBias):
    """The level is in kelvin from 6600 K: orange below 0, blue above."""

    name = "colour_temperature"
    axis_label = "Colour Δt, K"
    symbol = "Δt"
    levels: tuple[float, ...] = (-3600.0, -1800.0, 0.0, 1800.0, 3600.0)
    limits = (-5600.0, 5400.0)

    @property
    def span(self) -> tuple[float, float]:
        """With the paper's levels, training draws from the paper's range, 1000 to 12000 K."""
        return self.limits if self.levels == ColourTemperature.levels else super().span

    @property
    def sides(self) -> dict[str, list[float]]:
        sides = {"orange": [x for x in self.levels if x <= 0], "blue": [x for x in self.levels if x >= 0]}
        return sides if all(map(any, sides.values())) else {}

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        channels = zip(*_COLOURS.values(), strict=True)
        colour = [np.interp(_NEUTRAL + level, list(_COLOURS), channel) for channel in channels]
        return image * np.divide(colour, _COLOURS[_NEUTRAL], dtype=np.float32)

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        greys = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, axis=2)
        return cv2.LUT(image, super().degrade_8_bits(greys, level))
