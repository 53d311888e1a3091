"""From RGB in 0-255 to what a backbone was trained on."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import check_choice

# What to subtract, then what to divide by. The last three are named as Keras' `preprocess_input` modes.
SCALINGS: dict[str, tuple[Any, Any]] = {
    "none": (0.0, 1.0),
    "unit": (0.0, 255.0),
    "tf": (127.5, 127.5),
    "caffe": ((103.939, 116.779, 123.68), 1.0),
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


@keras.saving.register_keras_serializable("dcam")
class InputScaling(keras.layers.Layer):
    """Applies one of `SCALINGS`. `caffe` first turns RGB into BGR."""

    def __init__(self, scaling: str, **kwargs: Any) -> None:
        check_choice("scaling", scaling, SCALINGS)
        super().__init__(**kwargs)
        self.scaling = scaling

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self._scaled(images, *SCALINGS[self.scaling])

    def by_rows(self, images: tf.Tensor) -> tf.Tensor:
        """The same as a call, for a known width. TensorFlow is slow to broadcast three numbers."""
        return self._scaled(images, *(np.broadcast_to(x, images.shape[2:]) for x in SCALINGS[self.scaling]))

    def _scaled(self, images: tf.Tensor, centre: Any, spread: Any) -> tf.Tensor:
        if self.scaling == "caffe":
            images = tf.reverse(images, axis=[-1])
        return (images - tf.constant(centre, images.dtype)) / tf.constant(spread, images.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scaling": self.scaling}
