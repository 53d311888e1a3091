"""A camera's own photos, which are degraded already and have no clean partners."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from dcam.biases.bias import Bias, photo_rng
from dcam.data.images import decode

if TYPE_CHECKING:
    from dcam.data.example import Example

_ZOOMS, _MOST_SHIFT = (0.9, 1.15), 1 / 16


class AsTaken(Bias):
    """Its one level leaves a photo as it is."""

    name, is_continuous, has_clean_photos = "as taken", False, False
    levels: tuple[float, ...] = (0.0,)

    def render(self, example: "Example", level: float) -> np.ndarray:
        return decode(example.image)

    def describe(self, level: float) -> str:
        return self.name


class Shifted(AsTaken):
    """Each is moved and zoomed a little, so that the model cannot learn it by heart. Its map stays right.

    A level only seeds that.
    """

    levels = (0.0, 1.0)

    def render(self, example: "Example", level: float) -> np.ndarray:
        rng, sides = photo_rng(image := decode(example.image), level), np.array(image.shape[1::-1])
        zoom = rng.uniform(*_ZOOMS)
        shift = sides * ((1 - zoom) / 2 + rng.uniform(-_MOST_SHIFT, _MOST_SHIFT, 2))
        return cv2.warpAffine(
            image, np.c_[zoom * np.eye(2), shift], sides.tolist(), borderMode=cv2.BORDER_REFLECT
        )
