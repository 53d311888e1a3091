"""A 3×3 convolution of a small feature map with a third of the multiplications, or a 1×3 one with half.

A CNN's later blocks spend most of their time in such convolutions, and TensorFlow's CPU kernels compute
them directly. This is Winograd's F(4×4, 3×3) (Lavin and Gray 2016) as plain matrix products, so gradients
get the same saving. It agrees with the direct sum to about 1e-5 of the output's size.
"""

import numpy as np
import tensorflow as tf

_TILE, _PATCH = 4, 6
# Toom-Cook interpolation points. With infinity as the sixth, these lose the least precision.
_POINTS = np.array([0.0, 1.0, -1.0, 0.5, -2.0])


def _evaluation(terms: int) -> np.ndarray:
    """Takes a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _transforms(size: int, points: int) -> tuple[np.ndarray, np.ndarray]:
    """For one axis: (point, tile, pixel) arrays into and out of the points, the zero padding built in."""
    if points == 1:  # The kernel mixes no pixels along this axis, so each is a tile with one point.
        return np.eye(size)[None], np.eye(size)[None]
    tiles = -(-size // _TILE)
    into, back = np.zeros((2, _PATCH, tiles, tiles * _TILE + 2))
    for tile in range(tiles):
        first = tile * _TILE
        into[:, tile, first : first + _PATCH] = np.linalg.inv(_evaluation(_PATCH)).T
        back[:, tile, first : first + _TILE] = _evaluation(_TILE)
    return into[..., 1 : size + 1], back[..., :size]


def transformed(kernel: tf.Tensor) -> tf.Tensor:
    """A 3×3, 1×3 or 3×1 kernel at the points: (row points, column points, channels, filters)."""
    rows, columns = (_evaluation(3) if taps == 3 else np.eye(1) for taps in kernel.shape[:2])
    spread = tf.constant(np.kron(rows, columns), kernel.dtype)
    at_points = spread @ tf.reshape(kernel, (spread.shape[1], -1))
    return tf.reshape(at_points, (len(rows), len(columns), *kernel.shape[2:]))


def convolve(features: tf.Tensor, at_points: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(features, kernel, 1, "SAME")`, given `transformed(kernel)`."""
    _, height, width, channels = features.shape
    row_points, column_points, _, filters = at_points.shape
    (rows_into, rows_back), (columns_into, columns_back) = (
        _transforms(height, row_points),
        _transforms(width, column_points),
    )
    row_tiles = rows_into.shape[1]
    rows, points = row_points * row_tiles, row_points * column_points

    def matrix(array: np.ndarray) -> tf.Tensor:
        return tf.constant(array.reshape(-1, array.shape[-1]), features.dtype)

    # With the batch and channels last, a transform along either axis is one wide matrix product.
    x = matrix(rows_into) @ tf.reshape(tf.transpose(features, (1, 2, 0, 3)), (height, -1))
    x = matrix(columns_into) @ tf.reshape(x, (rows, width, -1))
    x = tf.transpose(tf.reshape(x, (row_points, row_tiles, column_points, -1)), (0, 2, 1, 3))
    x = tf.reshape(x, (points, -1, channels)) @ tf.reshape(at_points, (points, channels, filters))
    x = tf.transpose(tf.reshape(x, (row_points, column_points, row_tiles, -1)), (0, 2, 1, 3))
    x = tf.matmul(
        matrix(columns_back), tf.reshape(x, (rows, columns_back[..., 0].size, -1)), transpose_a=True
    )
    x = tf.matmul(matrix(rows_back), tf.reshape(x, (rows, -1)), transpose_a=True)
    return tf.transpose(tf.reshape(x, (height, width, -1, filters)), (2, 0, 1, 3))
