"""The classifier that is trained again and again, from the same start."""

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.features.live import in_batches
from dcam.models.backbones import BACKBONES
from dcam.models.network import assign

from .design import Design


class Learner:
    """It takes images in [0, 1]. One model serves every training, so that it compiles once."""

    def __init__(self, design: Design, class_count: int, photos: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._design, self._seed = design, seed
        images = keras.Input((design.image_size, design.image_size, 3))
        x = keras.layers.Rescaling(4, -2)(images)
        if design.model == "resnet18":
            x = keras.layers.GlobalAveragePooling2D()(
                BACKBONES["resnet18"].build(design.image_size, False)(x)
            )
        else:
            for filters, kernel in ((24, 4), (48, 3), (96, 3)):
                x = keras.layers.Conv2D(filters, kernel, 2, "same", use_bias=False)(x)
                x = keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))
            x = keras.layers.GlobalAveragePooling2D()(x)
        self.model = keras.Model(images, keras.layers.Dense(class_count)(x))
        steps = design.epochs * len(in_batches(np.arange(photos), design.batch_size))
        rate = keras.optimizers.schedules.CosineDecay(design.learning_rate, steps)
        self._optimizer = keras.optimizers.SGD(rate, 0.9, nesterov=True, weight_decay=5e-3)
        self._optimizer.build(self.model.trainable_weights)
        signature = [tf.TensorSpec(images.shape), tf.TensorSpec((None,), tf.int32)]
        self._step = tf.function(self._take_step, input_signature=signature, autograph=False)
        self._start = self.model.get_weights()

    def _take_step(self, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = self.model(images, training=True)
            loss = tf.reduce_mean(
                keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
            )
        self._optimizer.apply(tape.gradient(loss, self.model.trainable_weights))
        return loss

    def fit(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.model.set_weights(self._start)
        assign(self._optimizer.variables, [np.zeros(v.shape, v.dtype) for v in self._optimizer.variables])
        rng = np.random.default_rng(self._seed)
        for _ in range(self._design.epochs):
            for rows in in_batches(rng.permutation(len(images)), self._design.batch_size):
                loss = self._step(images[rows], labels[rows])
        if not np.isfinite(loss):
            raise DcamError("the training diverged; try a lower --learning_rate")
