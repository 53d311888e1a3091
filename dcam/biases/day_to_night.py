"""Nightfall, from two frames of one camera."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from dcam.biases.bias import AdjustableBias
from dcam.data.images import decode

if TYPE_CHECKING:
    from dcam.data.example import Example


class DayToNight(AdjustableBias):
    """The level is the night frame's share of the blend."""

    name = "day_to_night"
    axis_label = "Share of night ρ"
    symbol = "ρ"
    levels: tuple[float, ...] = (0.0, 0.25, 0.5, 0.75, 1.0)
    limits = (0.0, 1.0)

    def render(self, example: "Example", level: float) -> np.ndarray:
        day = decode(example.image)
        if not level:
            return day
        night = cv2.resize(decode(example.degraded[0]), day.shape[1::-1], interpolation=cv2.INTER_AREA)
        return cv2.addWeighted(day, 1 - float(level), night, float(level), 0)
