"""The noise and compression that follow any fault in a real camera.

A simulated blur leaves faint detail that these destroy. A model that leans on that detail does well in the
simulator and badly on real photos, so training and testing both add them.
"""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from dcam.biases.bias import Bias, photo_rng
from dcam.biases.camera_faults import STAGES, through_camera
from dcam.data.images import decode
from dcam.data.photo_arrays import rounded

if TYPE_CHECKING:
    from dcam.data.example import Example

POST_COMPRESSION = {"jpeg": {"jpeg": 0.5}, "noise_jpeg": {"noise": 5.0, "jpeg": 0.5}}
"""What a simulated fault is also tested under. A JPEG level of 0.5 is quality 75."""


class Saved(Bias):
    """Another bias's photos, after the further faults of one of `POST_COMPRESSION`."""

    def __init__(self, bias: Bias, compression: str) -> None:
        self._bias, self._compression, self.name, self.levels = bias, compression, bias.name, bias.levels

    def render(self, example: "Example", level: Any) -> np.ndarray:
        image = self._bias.render(example, level)
        faults = POST_COMPRESSION[self._compression]
        return rounded(through_camera(image.astype(np.float32), faults, photo_rng(image)))

    def describe(self, level: float) -> str:
        return f"{self._bias.describe(level)}, saved as JPEG"


class SometimesSaved(Bias):
    """Another bias's photos, of which `share` get a JPEG quality from 65 to 95, and some noise before it.

    A quarter of those get their fault as the camera bias makes it, such as a disc in place of a Gaussian.
    """

    def __init__(self, bias: Bias, share: float, rng: np.random.Generator) -> None:
        self._bias, self.name = bias, bias.name
        self._share, self._seed = share * bias.is_ideal, int(rng.integers(2**32))

    @property
    def span(self) -> tuple[Any, Any]:
        return self._bias.span

    def render(self, example: "Example", level: Any) -> np.ndarray:
        rng = np.random.default_rng([self._seed, zlib.crc32(example.image)])
        if rng.random() >= self._share:
            return self._bias.render(example, level)
        faults = {"noise": rng.uniform(0, 6) * (rng.random() < 0.3), "jpeg": rng.uniform(0.1, 0.7)}
        if self.name in STAGES and not self._bias.is_opaque and level and rng.random() < 0.25:
            image, faults = decode(example.image), faults | {self.name: level}
        else:
            image = self._bias.render(example, level)
        return rounded(through_camera(image.astype(np.float32), faults, rng))
