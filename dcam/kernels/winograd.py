"""A 3×3 or 5×5 convolution with a third to a seventh of the multiplications, or a 1×3 one with half.

A CNN spends most of its time in such convolutions, and TensorFlow's CPU kernels compute them directly. This
is Winograd's algorithm (Lavin and Gray 2016) as plain matrix products, so gradients get the same saving. Its
typical error is 1e-6 of the output's size with patches of 6×6 pixels, and 1e-5 with those of 9×9.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

# Toom-Cook's interpolation points, by their number. The last is infinity. These lose little precision.
_POINTS = {1: (), 6: (0, 1, -1, 1 / 2, -2), 9: (1 / 4, -1 / 4, 2 / 3, -2 / 3, 1, -1, 5 / 2, -5 / 2)}
_SMALL_PATCH, _LARGE_PATCH = 6, 9
# Up to this side, one matrix for a whole axis is quicker than copying out the overlapping patches.
_WHOLE_SIDE = 28


@dataclasses.dataclass(frozen=True)
class _Axis:
    """How the rows or the columns of a map are cut into tiles, each made from a patch of the input."""

    side: int
    taps: int

    @property
    def tile(self) -> int:
        if self.taps == 1:
            return 1
        tiles = [patch - self.taps + 1 for patch in (_SMALL_PATCH, _LARGE_PATCH)]
        small, large = ((tile + self.taps - 1) * math.ceil(self.side / tile) for tile in tiles)
        # With only one tile, reading the larger kernel from memory takes the time that it saves.
        return tiles[1] if large < small and self.side > tiles[1] else tiles[0]

    @property
    def tiles(self) -> int:
        return math.ceil(self.side / self.tile)

    @property
    def points(self) -> int:
        return self.tile + self.taps - 1

    def evaluation(self, terms: int) -> np.ndarray:
        """Takes a polynomial's coefficients to its values at the points."""
        finite = np.vander(np.array(_POINTS[self.points], float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    @property
    def from_patch(self) -> np.ndarray:
        """(point, pixel of the patch)."""
        return np.linalg.inv(self.evaluation(self.points)).T

    @property
    def patches(self) -> np.ndarray:
        """(pixel of the patch, tile): positions on the axis. Those beyond its ends are the zero padding."""
        return np.arange(self.points)[:, None] + self.tile * np.arange(self.tiles) - self.taps // 2

    @property
    def from_side(self) -> np.ndarray:
        """(point × tile, pixel of the axis)."""
        picks = self.patches[..., None] == np.arange(self.side)
        return np.tensordot(self.from_patch, picks, 1).reshape(-1, self.side)


def transformed(kernel: tf.Tensor, sides: Sequence[int]) -> tf.Tensor:
    """The kernel for a map with these sides, as (points, channels, filters)."""
    rows, columns = (axis.evaluation(axis.taps) for axis in map(_Axis, sides, kernel.shape[:2]))
    spread = np.kron(rows, columns)
    return tf.reshape(times(spread, kernel, spread.shape[1], -1), (-1, *kernel.shape[2:]))


def convolve(features: tf.Tensor, at_points: tf.Tensor, kernel_size: Sequence[int]) -> tf.Tensor:
    """`tf.nn.conv2d(features, kernel, 1, "SAME")`, given the `transformed` kernel."""
    rows, columns = map(_Axis, features.shape[1:3], kernel_size)
    points, channels, filters = at_points.shape
    to_points = _by_sides if max(rows.side, columns.side) <= _WHOLE_SIDE else _by_patches
    x = tf.reshape(to_points(features, rows, columns), (points, -1, channels)) @ at_points
    x = times(rows.evaluation(rows.tile).T, x, rows.points, -1)
    x = times(columns.evaluation(columns.tile).T, x, rows.tile, columns.points, -1)
    x = tf.transpose(tf.reshape(x, (rows.tile, columns.tile, -1, columns.tiles, filters)), (2, 0, 3, 1, 4))
    x = tf.reshape(x, (-1, rows.tiles * rows.tile, columns.tiles * columns.tile, filters))
    return x if x.shape[1:3] == features.shape[1:3] else tf.slice(x, [0] * 4, (-1, *features.shape[1:3], -1))


def _by_sides(features: tf.Tensor, rows: _Axis, columns: _Axis) -> tf.Tensor:
    """The features at the points, in the order (row point, column point, photo, tile, channel)."""
    channels = features.shape[-1]
    x = times(rows.from_side, features, -1, rows.side, columns.side * channels)
    x = times(columns.from_side, x, -1, columns.side, channels)
    x = tf.reshape(x, (-1, rows.points, rows.tiles, columns.points, columns.tiles * channels))
    return tf.transpose(x, (1, 3, 0, 2, 4))


def _by_patches(features: tf.Tensor, rows: _Axis, columns: _Axis) -> tf.Tensor:
    """The same as `_by_sides`."""
    down, across = rows.patches[:, None, None, :, None], columns.patches[None, :, None, None, :]
    is_inside = (down >= 0) & (down < rows.side) & (across >= 0) & (across < columns.side)
    pixels = tf.reshape(features, (-1, features.shape[-1]))
    count = tf.shape(pixels)[0]
    photo_starts = tf.range(0, count, rows.side * columns.side)[:, None, None]
    picks = tf.where(is_inside, photo_starts + np.int32(down * columns.side + across), count)
    x = tf.gather(tf.concat([pixels, tf.zeros_like(pixels[:1])], 0), picks)
    x = times(rows.from_patch, x, rows.points, -1)
    return times(columns.from_patch, x, rows.points, columns.points, -1)


def times(matrix: np.ndarray, tensor: tf.Tensor, *shape: int) -> tf.Tensor:
    """The matrix, applied along the second last axis of the tensor when that has `shape`."""
    return tf.constant(matrix, tensor.dtype) @ tf.reshape(tensor, shape)
