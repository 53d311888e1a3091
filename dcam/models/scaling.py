"""What a user's model expects of RGB in 0-255: the values of `--scaling`."""

import dataclasses
from typing import Any

import keras
import numpy as np

from dcam.errors import DcamError
from dcam.layers.input_scaling import SCALINGS, InputScaling

FORMS = (
    "none (0 to 255), unit (0 to 1), tf (-1 to 1), caffe, torch, or your own mean and deviation as MEAN/STD, "
    "such as 0.13/0.31; with bgr: in front for OpenCV's channel order"
)


@dataclasses.dataclass(frozen=True)
class Scaling:
    """The model gets `(pixels - centre) / spread`, each of one number or of one for each of its channels."""

    text: str
    centre: np.ndarray
    spread: np.ndarray
    is_bgr: bool

    @classmethod
    def parse(cls, text: str, channels: int) -> "Scaling":
        rest = str(text).removeprefix("bgr:")
        parts = SCALINGS.get(rest) or _own_numbers(text, rest)
        centre, spread = (np.array(part, np.float32) for part in parts)
        is_bgr = rest == "caffe" or rest != text
        if channels != 3 and (is_bgr or centre.size > 1 or spread.size > 1):
            raise DcamError(
                f"scaling {text!r} is for the three channels of RGB, but the model takes {channels}"
            )
        return cls(text, centre, spread, is_bgr)

    def apply(self, pixels: Any) -> Any:
        """Adds it to a Keras graph. New forms use stock layers, so that older releases open the model."""
        if self.text in SCALINGS:
            return InputScaling(self.text)(pixels)
        return self.in_stock_layers(pixels)

    def in_stock_layers(self, pixels: Any) -> Any:
        rescaling = keras.layers.Rescaling((1 / self.spread).tolist(), (-self.centre / self.spread).tolist())
        return rescaling(self._ordered(pixels))

    def undo(self, scaled: Any) -> Any:
        return self._ordered(keras.layers.Rescaling(self.spread.tolist(), self.centre.tolist())(scaled))

    def _ordered(self, pixels: Any) -> Any:
        return keras.ops.flip(pixels, axis=3) if self.is_bgr else pixels


def _own_numbers(text: str, numbers: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        mean, deviation = (np.array(part.split(","), float).squeeze() for part in numbers.split("/"))
    except ValueError:
        raise DcamError(f"unknown scaling {text!r}; choose from {FORMS}") from None
    is_sound = np.isfinite(mean).all() and np.isfinite(deviation).all() and (deviation > 0).all()
    if not is_sound or {mean.size, deviation.size} - {1, 3}:
        raise DcamError(f"scaling {text!r} needs one or three numbers on each side, and deviations above 0")
    # No photos on the scale 0 to 1 have a mean or a deviation above 1.
    unit = 1 if max(mean.max(), deviation.max()) > 1 else 255
    return mean * unit, deviation * unit
