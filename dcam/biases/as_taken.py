"""A camera's own photos, which are degraded already and have no clean partners."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dcam.biases.bias import Bias, photo_rng
from dcam.biases.look import relit
from dcam.data.images import decode
from dcam.data.photo_arrays import rounded

if TYPE_CHECKING:
    from dcam.data.example import Example


class AsTaken(Bias):
    """Its one level leaves a photo as it is."""

    name, is_continuous, has_clean_photos = "as taken", False, False
    levels: tuple[float, ...] = (0.0,)

    def render(self, example: "Example", level: float) -> np.ndarray:
        return decode(example.image)

    def describe(self, level: float) -> str:
        return self.name


class Relit(AsTaken):
    """Each gets the light of another of `frames`, so that the model cannot learn it by its light.

    A level only seeds that choice.
    """

    levels = (0.0, 1.0)

    def __init__(self, frames: Sequence[np.ndarray]) -> None:
        self._frames = frames

    def render(self, example: "Example", level: float) -> np.ndarray:
        rng = photo_rng(image := decode(example.image).astype(np.float32), level)
        return rounded(
            relit(image, self._frames[int(rng.integers(len(self._frames)))].astype(np.float32), rng)
        )
