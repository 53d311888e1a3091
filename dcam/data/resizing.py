"""The one resize that training, `explain` and the exported graph share."""

from typing import Any

import numpy as np
import tensorflow as tf


def resize(image: Any, size: tuple[int, int]) -> tf.Tensor:
    """Squashes a whole photo to `size`, as float32. Nothing is cropped, so a map covers all of it."""
    return tf.image.resize(image, size, antialias=True)


def resize_on_host(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if image.shape[:2] == size:
        return image.astype(np.float32)
    with tf.device("CPU"):
        return resize(image if image.dtype == np.uint8 else image.astype(np.float32), size).numpy()
