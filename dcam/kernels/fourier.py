"""A convolution along one axis, such as Inception's 1×7, with a quarter of the multiplications.

In a Fourier transform of the whole row or column, the convolution is one complex product for each frequency.
That takes three real ones, since Re(abc) = 4/3 · Σ Re(aω) Re(bω) Re(cω) over the three cube roots ω of 1.
Every transform is then a matrix of cosines, which loses next to no precision.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dcam.kernels.winograd import times


def transformed(kernel: tf.Tensor, sides: Sequence[int]) -> tf.Tensor:
    """A kernel of one row or one column, for a map with these sides, as (waves, channels, filters)."""
    taps = max(kernel.shape[:2])
    waves, _ = _waves(sides[_axis(kernel.shape)], taps, np.arange(taps) - taps // 2)
    return tf.reshape(times(waves, kernel, taps, -1), (-1, *kernel.shape[2:]))


def convolve(features: tf.Tensor, in_waves: tf.Tensor, kernel_size: Sequence[int]) -> tf.Tensor:
    """`tf.nn.conv2d(features, kernel, 1, "SAME")`, given the `transformed` kernel."""
    along, across = (1, 2) if _axis(kernel_size) == 0 else (2, 1)
    order, side, (count, channels, filters) = (along, 0, across, 3), features.shape[along], in_waves.shape
    forward, _ = _waves(side, max(kernel_size), -np.arange(side))
    backward, weights = _waves(side, max(kernel_size), np.arange(side))
    x = times(forward, tf.transpose(features, order), side, -1)
    x = tf.reshape(x, (count, -1, channels)) @ in_waves
    x = times(backward.T * weights, x, count, -1)
    return tf.transpose(tf.reshape(x, (side, -1, features.shape[across], filters)), np.argsort(order))


def _axis(kernel_size: Sequence[int]) -> int:
    return int(kernel_size[0] == 1)


def _waves(side: int, taps: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cosines as (wave, position), and each wave's weight in the inverse transform."""
    period = side + taps // 2  # What wraps around then falls on the zero padding.
    frequencies = np.arange(period // 2 + 1)
    phase_counts = np.where(2 * frequencies % period, 3, 1)  # The lowest and the highest may be real.
    phases = np.concatenate([np.arange(count) / 3 for count in phase_counts])
    turns = np.outer(frequencies.repeat(phase_counts), positions) / period + phases[:, None]
    return np.cos(2 * np.pi * turns), np.where(phase_counts == 3, 8 / 3, 1).repeat(phase_counts) / period
