"""What a user's model expects of RGB in 0-255: the values of `--scaling`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from dcam.data.feeding import Feeding
from dcam.errors import DcamError
from dcam.layers.input_scaling import SCALINGS, InputScaling

FORMS = (
    "none (0 to 255), unit (0 to 1), tf (-1 to 1), caffe, torch, or your own mean and deviation as MEAN/STD, "
    "such as 0.13/0.31; with bgr: in front for OpenCV's channel order"
)


@dataclasses.dataclass(frozen=True)
class Scaling:
    """The model gets `(pixels - centre) / spread`, each of one number or of one for each of its channels."""

    name: str | None
    """One of `SCALINGS`, if it is exactly that."""
    centre: np.ndarray
    spread: np.ndarray
    is_bgr: bool

    @classmethod
    def of(cls, feeding: Feeding, channels: int) -> "Scaling":
        text, is_bgr = feeding.scaling, feeding.channel_order == "bgr"
        centre, spread = (np.array(part, np.float32) for part in SCALINGS.get(text) or _own_numbers(text))
        if channels != 3 and (is_bgr or centre.size > 1 or spread.size > 1):
            named = "the channel order bgr" if is_bgr and text != "caffe" else f"scaling {text!r}"
            raise DcamError(f"{named} is for the three channels of RGB, but the model takes {channels}")
        if feeding.invert:
            return cls(None, 255 - centre, -spread, is_bgr)
        is_named = text in SCALINGS and feeding.channel_order == usual_order(text)
        return cls(text if is_named else None, centre, spread, is_bgr)

    @classmethod
    def parse(cls, text: str, channels: int) -> "Scaling":
        return cls.of(scaled_by(text), channels)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels[..., ::-1] if self.is_bgr else pixels) - self.centre) / self.spread

    def pixels(self, scaled: np.ndarray) -> np.ndarray:
        """The reverse of a call."""
        return (scaled * self.spread + self.centre)[..., :: -1 if self.is_bgr else 1]

    def apply(self, pixels: Any) -> Any:
        """Adds it to a Keras graph."""
        return InputScaling(self.name)(pixels) if self.name else self.in_stock_layers(pixels)

    def in_stock_layers(self, pixels: Any) -> Any:
        rescaling = keras.layers.Rescaling((1 / self.spread).tolist(), (-self.centre / self.spread).tolist())
        return rescaling(self._ordered(pixels))

    def undo(self, scaled: Any) -> Any:
        return self._ordered(keras.layers.Rescaling(self.spread.tolist(), self.centre.tolist())(scaled))

    def _ordered(self, pixels: Any) -> Any:
        return keras.ops.flip(pixels, axis=3) if self.is_bgr else pixels


def usual_order(scaling: str) -> str:
    return "bgr" if scaling == "caffe" else "rgb"


def with_scaling(feeding: Feeding, scaling: str) -> Feeding:
    return dataclasses.replace(feeding, scaling=scaling, channel_order=usual_order(scaling))


def scaled_by(text: str) -> Feeding:
    """The built-in feeding, with the scaling and channel order that a value of `--scaling` means."""
    return Feeding(channel_order=usual_order(text)).overruled(named_parts({"scaling": text}))


def named_parts(given: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of a `Feeding` that a user named. `bgr:` before a scaling names the channel order too."""
    parts = {name: value for name, value in given.items() if value is not None}
    if "scaling" in parts:
        text = str(parts["scaling"])
        parts["scaling"] = text.removeprefix("bgr:")
        if text.startswith("bgr:") and parts.setdefault("channel_order", "bgr") != "bgr":
            raise DcamError(f"scaling is {text}, but channel_order is {parts['channel_order']}")
    if "classes" in parts:
        parts["classes"] = tuple(map(str, parts["classes"]))
    return parts


def _own_numbers(text: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        mean, deviation = (np.array(part.split(","), float).squeeze() for part in text.split("/"))
    except ValueError:
        raise DcamError(f"unknown scaling {text!r}; choose from {FORMS}") from None
    is_sound = np.isfinite(mean).all() and np.isfinite(deviation).all() and (deviation > 0).all()
    if not is_sound or {mean.size, deviation.size} - {1, 3}:
        raise DcamError(
            f"scaling {text!r} needs one or three numbers on each side, and deviations above 0; for a model "
            "that takes a photo's negative, add --invert"
        )
    # No photos on the scale 0 to 1 have a mean or a deviation above 1.
    unit = 1 if max(mean.max(), deviation.max()) > 1 else 255
    return mean * unit, deviation * unit
