"""A 3×3 convolution of a small feature map with a third of the multiplications.

Retraining a last block spends most of its time in such convolutions, and TensorFlow's CPU kernels compute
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


def _transforms(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For one axis: (point, tile, pixel) arrays into and out of the points, the zero padding built in."""
    tiles = -(-size // _TILE)
    into, back = np.zeros((2, _PATCH, tiles, tiles * _TILE + 2))
    for tile in range(tiles):
        first = tile * _TILE
        into[:, tile, first : first + _PATCH] = np.linalg.inv(_evaluation(_PATCH)).T
        back[:, tile, first : first + _TILE] = _evaluation(_TILE)
    return into[..., 1 : size + 1], back[..., :size]


def convolve(features: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(features, kernel, 1, "SAME")` for a 3×3 kernel."""
    _, height, width, channels = features.shape
    filters, points = kernel.shape[-1], _PATCH**2
    into, back = (
        tf.constant(np.einsum("aiy,bjx->abijyx", rows, columns).reshape(-1, height * width), features.dtype)
        for rows, columns in zip(_transforms(height), _transforms(width), strict=True)
    )
    spread = tf.constant(np.kron(_evaluation(3), _evaluation(3)), features.dtype)
    pixels = tf.reshape(tf.transpose(features, (1, 2, 0, 3)), (height * width, -1))
    products = tf.matmul(
        tf.reshape(into @ pixels, (points, -1, channels)),
        tf.reshape(spread @ tf.reshape(kernel, (9, -1)), (points, channels, filters)),
    )
    pixels = tf.matmul(back, tf.reshape(products, (back.shape[0], -1)), transpose_a=True)
    return tf.transpose(tf.reshape(pixels, (height, width, -1, filters)), (2, 0, 1, 3))
