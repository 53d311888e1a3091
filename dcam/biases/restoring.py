"""Classical repairs of a degraded photo. A debiased model is compared with the teacher on their results."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft

from dcam.biases.bias import Bias
from dcam.data.photo_arrays import rounded

if TYPE_CHECKING:
    from dcam.data.example import Example

# Of the powers of ten, this gave ResNet18 the best maps of blurred ImageNette training photos.
_NOISE_TO_SIGNAL = 1e-4


def stretched(image: np.ndarray) -> np.ndarray:
    """Each channel, stretched between its 1st and 99th percentiles."""
    low, high = np.percentile(image, (1, 99), axis=(0, 1))
    return (image - low) * 255 / np.maximum(high - low, 1)


def deconvolved(image: np.ndarray, blur: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Wiener's filter for a known blur that is symmetric about both axes.

    With mirrored edges, such a blur multiplies each term of the photo's cosine transform by its own gain.
    """
    height, width = image.shape[:2]
    point = np.zeros((height, width), np.float32)
    point[height // 2, width // 2] = 1
    spread = np.roll(np.pad(blur(point), ((0, height), (0, width))), (-(height // 2), -(width // 2)), (0, 1))
    gain = scipy.fft.rfft2(spread).real[:height, :width, None]
    inverse = gain * (1 + _NOISE_TO_SIGNAL) / (gain**2 + _NOISE_TO_SIGNAL)
    return scipy.fft.idctn(scipy.fft.dctn(image.astype(np.float32), axes=(0, 1)) * inverse, axes=(0, 1))


class Restored(Bias):
    """Another bias's photos after its repair. The repair is told the level, which favours it."""

    def __init__(self, bias: Bias) -> None:
        self._bias, self.name, self.levels = bias, f"{bias.name}, restored", bias.levels

    def render(self, example: "Example", level: float) -> np.ndarray:
        image = self._bias.render(example, level)
        return rounded(self._bias.restore(image, level)) if level else image

    def describe(self, level: float) -> str:
        return f"{self._bias.describe(level)}, restored"
