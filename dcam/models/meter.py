"""Measuring what is wrong with a photo, in stock Keras layers and at a small part of a CNN's cost.

Blur, haze, darkness and noise each change a photo's spectrum and range of values in their own way, whatever
it shows. So fixed statistics and a small network tell them apart, and generalise better than a new CNN would.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from dcam.layers.precision import FRONT

LEVEL_INPUT = "level_photo"
"""The name of a level head's input if it reads the photo, and not the tail's output."""
READING_UNITS = 64
COLOUR_STATISTICS = 9
"""The last of the statistics are each colour's mean, maximum and minimum."""
_THUMBNAIL_SIDE = 56
_LUMA = np.array([0.299, 0.587, 0.114])  # JPEG keeps this mix of the colours best.
# The centres of the spectrum's bands along each axis, in half cycles across a thumbnail of that side.
_BAND_CENTRES = np.array([0, 1, 3, 6, 10, 15, 21, 28, 37, 55])


class Measurement(NamedTuple):
    """What the meter finds in N photos."""

    thumbnail: Any
    """(N, h, w, 3), in 0-255."""
    spectrum: Any
    """(N, w, h): the cosine transform of the thumbnail's brightness."""
    statistics: Any
    """(N, count): the logarithms of the energy in each band, of the finest detail, and of the colours."""


class SeparableMap:
    """Multiplies the last two axes of a tensor by fixed matrices. Those two axes come out swapped."""

    def __init__(self, name: str, first: np.ndarray, second: np.ndarray) -> None:
        self._first, self._second = _fixed(f"{name}_1", first), _fixed(f"{name}_2", second)

    def __call__(self, tensor: Any) -> Any:
        return self._second(ops.swapaxes(self._first(tensor), -1, -2))


class PhotoMeter:
    """The layers that measure photos of one size, and the small network that reads the statistics."""

    def __init__(self, size: tuple[int, int], name: str = FRONT) -> None:
        self._size = size
        factor = max(1, min(round(max(size) / _THUMBNAIL_SIDE), *size))
        self.thumbnail_size = height, width = tuple(-(-side // factor) for side in size)
        self.shrink = layers.AveragePooling2D(factor, padding="same", name=f"{name}thumbnail")
        self._brightness = _fixed(f"{name}brightness", _LUMA[:, None])
        self._cosines = SeparableMap(f"{name}cosines", cosines(width), cosines(height))
        means = (each / each.sum(axis=0) for each in (bands(height), bands(width)))
        self._bands = SeparableMap(f"{name}bands", *means)
        padding = "valid" if min(size) >= 4 else "same"
        self._detail = layers.Conv2D(
            8, 4, 2 * factor, padding, use_bias=False, trainable=False, name=f"{name}fine_filters"
        )
        self._detail.build((None, *size, 3))
        self._detail.set_weights([_detail_filters()])
        self.reader = [
            layers.Dense(units, "relu", name=f"{name}reader_{number}")
            for number, units in enumerate((96, READING_UNITS), 1)
        ]

    def measure(self, images: Any) -> Measurement:
        thumbnail, detail = self.shrink(images), ops.abs(self._detail(images))
        spectrum = self.spectrum(thumbnail)
        energies = self._bands(ops.abs(spectrum))
        parts = [
            ops.reshape(energies, (-1, energies.shape[1] * energies.shape[2])),
            *(summary(detail, axis=(1, 2)) for summary in (ops.mean, ops.max)),
            *(summary(thumbnail, axis=(1, 2)) for summary in (ops.mean, ops.max, ops.min)),
        ]
        # The floor is about what rounding to 8 bits leaves in a flat photo.
        return Measurement(thumbnail, spectrum, ops.log(ops.maximum(ops.concatenate(parts, axis=1), 0.03)))

    def spectrum(self, thumbnail: Any) -> Any:
        return self._cosines(self._brightness(thumbnail)[..., 0])

    def read(self, statistics: Any) -> Any:
        """(N, `READING_UNITS`): a description of the photos' faults, from which each use takes its own."""
        return self.reader[1](self.reader[0](statistics))

    def level_head(self, biases: int) -> keras.Model:
        """A level head that reads the photo through this meter. Its weights are zeros until it is fitted."""
        photo = keras.Input((*self._size, 3), name=LEVEL_INPUT)
        levels = layers.Dense(biases, name="level_output")(self.read(self.measure(photo).statistics))
        head = keras.Model(photo, levels, name="level_head")
        # Every process must start from the same weights, which Keras' own initialisers do not promise.
        for variable in head.trainable_weights:
            variable.assign(np.zeros(variable.shape))
        return head

    @property
    def variables(self) -> list[keras.Variable]:
        """Those that are learned."""
        return [variable for layer in self.reader for variable in layer.weights]


def cosines(side: int) -> np.ndarray:
    """(pixels, frequencies): the orthonormal cosine transform, under which a blur is a product."""
    matrix = np.cos(np.pi * np.outer(np.arange(side) + 0.5, np.arange(side)) / side)
    return matrix / np.linalg.norm(matrix, axis=0)


def bands(side: int) -> np.ndarray:
    """(frequencies, bands): each frequency is shared between the two nearest bands."""
    centres = np.unique(np.rint(_BAND_CENTRES * (side - 1) / _BAND_CENTRES[-1]))
    return np.stack([np.interp(np.arange(side), centres, own) for own in np.eye(len(centres))], axis=1)


def _detail_filters() -> np.ndarray:
    """(4, 4, 3, 8): what a thumbnail loses. Curvature in four directions, and four patterns of noise."""
    filters = np.zeros((4, 4, 3, 8))
    for number, (down, right) in enumerate([(0, 1), (1, 0), (1, 1), (1, -1)]):
        filters[1, 1, :, number] = -1 / 3
        filters[1 + down, 1 + right, :, number] = filters[1 - down, 1 - right, :, number] = 1 / 6
    basis = cosines(4)
    for number, (rows, columns, colours) in enumerate(
        [(2, 2, (1, 1, 1)), (3, 3, (1, 1, 1)), (2, 2, (1, -2, 1)), (1, 1, (1, 0, -1))], 4
    ):
        filters[..., number] = np.einsum("y,x,c->yxc", basis[:, rows], basis[:, columns], colours) / 3
    return filters


def _fixed(name: str, matrix: np.ndarray) -> layers.Dense:
    layer = layers.Dense(matrix.shape[1], use_bias=False, trainable=False, name=name)
    layer.build((None, len(matrix)))
    layer.set_weights([matrix])
    return layer
