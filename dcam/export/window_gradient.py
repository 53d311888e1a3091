"""The gradients of convolutions and poolings, in forward operations. A map of an earlier layer needs them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

WINDOWS = ("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool")


class _Axis(NamedTuple):
    """How windows lie along the rows or the columns of the input."""

    length: int
    windows: int
    reach: int
    stride: int
    is_padded: bool

    @property
    def covered(self) -> int:
        return (self.windows - 1) * self.stride + self.reach

    @property
    def before(self) -> int:
        return max(self.covered - self.length, 0) // 2 if self.is_padded else 0

    @property
    def padded_length(self) -> int:
        return max(self.covered, self.length)


def window_gradient(op: tf.Operation, later: tf.Tensor) -> list[tf.Tensor | None]:
    """Of a convolution or pooling: each output cell hands its gradient back to the cells of its window."""
    features, is_pooling = op.inputs[0], len(op.inputs) == 1
    window = op.get_attr("ksize")[1:3] if is_pooling else op.inputs[1].shape[:2]
    rates = (1, 1) if is_pooling else op.get_attr("dilations")[1:3]
    reaches = [(size - 1) * rate + 1 for size, rate in zip(window, rates, strict=True)]
    strides, is_padded = op.get_attr("strides"), op.get_attr("padding") == b"SAME"
    axes = [_Axis(features.shape[n], later.shape[n], reaches[n - 1], strides[n], is_padded) for n in (1, 2)]
    if is_pooling:
        parts = zip(np.ndindex(*window), _pooling_shares(op, axes), strict=True)
        spread = tf.add_n([_spread(later * share, axes, offsets) for offsets, share in parts])
    else:
        padded = _spread(later, axes, [axis.reach - 1 for axis in axes], full=True)
        kernel = op.inputs[1][::-1, ::-1]
        if op.type == "Conv2D":
            spread = tf.nn.conv2d(
                padded, tf.transpose(kernel, (0, 1, 3, 2)), 1, "VALID", dilations=list(rates)
            )
        else:
            spread = tf.nn.depthwise_conv2d(
                padded, tf.reshape(kernel, (*window, -1, 1)), [1] * 4, "VALID", dilations=rates
            )
            if kernel.shape[3] > 1:
                spread = tf.reduce_sum(tf.reshape(spread, (*spread.shape[1:3], *kernel.shape[2:])), 3)[None]
    rows, columns = (slice(axis.before, axis.before + axis.length) for axis in axes)
    return [spread[:, rows, columns], None][: len(op.inputs)]


def _spread(cells: tf.Tensor, axes: Sequence[_Axis], offsets: Sequence[int], full: bool = False) -> tf.Tensor:
    """Puts each window's cell at an offset in that window, among zeros. `full` leaves room to convolve."""
    for number, (axis, offset) in enumerate(zip(axes, offsets, strict=True), 1):
        shape = list(cells.shape)
        if axis.stride > 1:
            cells = tf.reshape(cells, (-1, axis.windows, 1, int(np.prod(shape[number + 1 :]))))
            cells = tf.pad(cells, [(0, 0), (0, 0), (0, axis.stride - 1), (0, 0)])
            shape[number] *= axis.stride
            cells = tf.reshape(cells, shape)
        shape[number], paddings = axis.padded_length + (axis.reach - 1 if full else 0), [(0, 0)] * 4
        paddings[number] = (offset, shape[number])
        cells = tf.slice(tf.pad(cells, paddings), [0] * 4, shape)
    return cells


def _pooling_shares(op: tf.Operation, axes: Sequence[_Axis]) -> Iterator[tf.Tensor]:
    """For each offset in the window, the share of the gradient that goes there."""
    paddings = [(0, 0), *((x.before, x.padded_length - x.length - x.before) for x in axes), (0, 0)]
    offsets = [
        (
            slice(None),
            *(slice(n, n + x.covered - x.reach + 1, x.stride) for n, x in zip(each, axes, strict=True)),
        )
        for each in np.ndindex(*(axis.reach for axis in axes))
    ]
    if op.type == "AvgPool":
        inside = np.pad(np.ones((1, *(axis.length for axis in axes), 1), np.float32), paddings)
        yield from [tf.constant(1 / sum(inside[each] for each in offsets))] * len(offsets)
        return
    # As in TensorFlow, the first of several equal maxima takes all.
    padded, left = tf.pad(op.inputs[0], paddings, constant_values=-1e30), 1.0
    for each in offsets:
        yield (share := left * tf.cast(padded[each] >= op.outputs[0], tf.float32))
        left -= share
