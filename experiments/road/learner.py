"""The classifier that is trained again and again, from the same start."""

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.features.live import in_batches
from dcam.kernels.gradients import gradients_of
from dcam.models.network import assign
from dcam.recipes.matching.muon import Muon

from .architectures import ARCHITECTURES
from .design import Design

_OPTIMIZERS = {
    "sgd": lambda rate: keras.optimizers.SGD(rate, 0.9, nesterov=True, weight_decay=5e-3),
    "muon": Muon,
}


class Learner:
    """It takes images in [0, 1]. One model serves every training, so that it compiles once."""

    def __init__(self, design: Design, class_count: int, photos: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._design, self._seed = design, seed
        images = keras.Input((design.image_size, design.image_size, 3))
        x = ARCHITECTURES[design.model](keras.layers.Rescaling(4, -2)(images))
        x = keras.layers.GlobalAveragePooling2D()(x)
        self.model = keras.Model(images, keras.layers.Dense(class_count)(x))
        steps = design.epochs * len(in_batches(np.arange(photos), design.batch_size))
        rate = keras.optimizers.schedules.CosineDecay(design.learning_rate, steps)
        self._optimizer = _OPTIMIZERS[design.optimizer](rate)
        self._optimizer.build(self.model.trainable_weights)
        signature = [tf.TensorSpec(images.shape), tf.TensorSpec((None,), tf.int32)]
        self._step = tf.function(self._take_step, input_signature=signature, autograph=False)
        self._start = self.model.get_weights()

    def _take_step(self, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        logits = self.model(images, training=True)
        loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True))
        self._optimizer.apply(gradients_of(loss, self.model.trainable_weights))
        return loss

    def fit(self, images: np.ndarray, labels: np.ndarray, augments: bool = False) -> None:
        self.model.set_weights(self._start)
        assign(self._optimizer.variables, [np.zeros(v.shape, v.dtype) for v in self._optimizer.variables])
        rng = np.random.default_rng(self._seed)
        for _ in range(self._design.epochs):
            for rows in in_batches(rng.permutation(len(images)), self._design.batch_size):
                loss = self._step(
                    flipped_and_shifted(images[rows], rng) if augments else images[rows], labels[rows]
                )
        if not np.isfinite(loss):
            raise DcamError("the training diverged; try a lower --learning_rate")


def flipped_and_shifted(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mirrors half of the square images, and moves each by up to a sixteenth of its side."""
    side = images.shape[1]
    reach = side // 16
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach), (0, 0)), "reflect")
    corners, directions = rng.integers(2 * reach + 1, size=(len(images), 2)), rng.choice([1, -1], len(images))
    return np.stack(
        [
            image[top : top + side, left : left + side][:, ::direction]
            for image, (top, left), direction in zip(padded, corners, directions, strict=True)
        ]
    )
