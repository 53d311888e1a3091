"""Restoring a photo before the model sees it, in stock Keras layers.

From the meter's reading it sets, for each photo, a gain for each band of the spectrum, the colour balance and
a tone curve. The gains brighten, undo haze and deconvolve blur. All of this is done on the thumbnail, and the
finer detail is only scaled, which keeps it cheap.

Every change is multiplied by a gate, which is exactly 0 for a photo that the meter finds clean.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dcam.layers.precision import FRONT
from dcam.models.meter import Measurement, PhotoMeter, SeparableMap, bands, cosines

_MID_GREY = 115.0
_MOST_LOG_GAIN = 5.0
_OFFSET_UNIT = 30.0  # In grey levels, so that an offset is learned as fast as a gain.


class FrontEnd:
    """The layers for photos of one size. They start as the identity."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.meter = PhotoMeter(size)
        height, width = self.meter.thumbnail_size
        self.gate = layers.Dense(1, kernel_initializer="zeros", name=f"{FRONT}gate")
        self._band_counts = bands(height).shape[1], bands(width).shape[1]
        self._spread = SeparableMap(f"{FRONT}spread", bands(width).T, bands(height).T)
        self._inverse = SeparableMap(f"{FRONT}inverse", cosines(height).T, cosines(width).T)
        self._enlarge = layers.Resizing(*size, name=f"{FRONT}enlarge")
        counts = {"gain": 1, "band": int(np.prod(self._band_counts)), "detail": 1}
        counts |= {"colour": 3, "offset": 3, "curve": 1}
        self.controls = {
            name: layers.Dense(count, use_bias=False, kernel_initializer="zeros", name=f"{FRONT}{name}")
            for name, count in counts.items()
        }

    def __call__(self, images: Any) -> tuple[Any, Any]:
        """The restored photos, and the code that sets the adapters."""
        measured = self.meter.measure(images)
        reading = self.meter.read(measured.statistics)
        code = code_of(reading) * ops.clip(self.gate(reading), 0, 1)
        thumbnail, detail_gain = self.restore(measured, code)
        change = self._enlarge(ops.clip(thumbnail, 0, 255) - measured.thumbnail * detail_gain)
        scaled = layers.Multiply(name=f"{FRONT}scaled")([images, detail_gain])
        return layers.Add(name=f"{FRONT}restored")([scaled, change]), code

    def restore(self, measured: Measurement, code: Any) -> tuple[Any, Any]:
        """The restored thumbnail, and (N, 1, 1, 1) gains for finer detail. A code of 0 changes nothing."""
        band_gains = _gain(self._spread(ops.reshape(self.controls["band"](code), (-1, *self._band_counts))))
        code = ops.reshape(code, (-1, 1, 1, code.shape[-1]))
        gain, detail_gain = (_gain(self.controls[name](code)) for name in ("gain", "detail"))
        # `gain` scales all three colours, and the bands' gains then correct the brightness alone.
        correction = self._inverse(measured.spectrum * (band_gains - 1))
        thumbnail = (measured.thumbnail + ops.expand_dims(correction, -1)) * gain
        colour, offset, curve = (self.controls[name](code) for name in ("colour", "offset", "curve"))
        # A square root that keeps mid-grey lifts the shadows, which underexposure darkens most.
        lifted = ops.sqrt(ops.maximum(thumbnail, 0.5) * _MID_GREY)
        thumbnail = thumbnail * (1 + colour - curve) + lifted * curve + offset * _OFFSET_UNIT
        return thumbnail, detail_gain * gain

    @property
    def variables(self) -> list[keras.Variable]:
        """Those that are learned."""
        return [*self.meter.variables, *self.gate.weights, *(each.kernel for each in self.controls.values())]


def code_of(reading: Any) -> Any:
    """The reading after a constant 1, which takes the place of a bias that the gate could not switch off."""
    return ops.pad(reading, [[0, 0], [1, 0]], constant_values=1.0)


def _gain(logarithm: Any) -> Any:
    return ops.exp(ops.minimum(logarithm, _MOST_LOG_GAIN))
