"""`dcam.degrade`: a bias as a function of a batch."""

from typing import Any

import numpy as np
import tensorflow as tf

from dcam.biases import SimulatedBias, simulated
from dcam.biases.own_function import Degrade
from dcam.data.photo_arrays import checked_photo
from dcam.errors import DcamError


def degrade(images: Any, bias: str | Degrade, levels: Any) -> Any:
    """Applies a bias as `dcam train` does. It also works in a `tf.function` and in `tf.data`'s `map`.

    Args:
        images: (N, H, W, 3) RGB or (N, H, W, 1) grey, on the scale 0-255.
        bias: a bias's name, or your own `function(image, level)`.
        levels: one for all images, or one for each.

    Returns:
        float32 of the same shape: a tensor if `images` is one, and otherwise an array.
    """
    fault = simulated(bias, [1.0] if callable(bias) else None)
    if tf.executing_eagerly():
        result = degraded(fault, np.asarray(images), np.asarray(levels))
        return tf.constant(result) if tf.is_tensor(images) else result
    images = tf.convert_to_tensor(images)
    result = tf.numpy_function(
        lambda x, y: degraded(fault, x, y), [images, levels], tf.float32, stateful=False
    )
    return tf.ensure_shape(result, images.shape)


def degraded(bias: SimulatedBias, images: np.ndarray, levels: np.ndarray) -> np.ndarray:
    if images.ndim != 4 or images.shape[3] not in (1, 3):
        raise DcamError(f"images must be a batch, (N, H, W, 3) or (N, H, W, 1); received {images.shape}")
    low, high = bias.limits
    if np.shape(levels) not in ((), (len(images),)) or not np.all((low <= levels) & (levels <= high)):
        raise DcamError(f"levels must be one number or one for each image, from {low:g} to {high:g}")
    # The whole batch is judged at once, since one very dark photo would pass for a scaled one.
    checked_photo(
        images.reshape(-1, *images.shape[2:])[:: images.shape[0] * images.shape[1] // 60_000 + 1], "images"
    )
    result = np.empty(images.shape, np.float32)
    for row, image, level in zip(result, images, np.broadcast_to(levels, len(images)), strict=True):
        changed = bias.apply(image.repeat(3 // image.shape[2], axis=2), level)
        row[:] = changed if image.shape[2] == 3 else changed.mean(axis=2, keepdims=True)
    return result
