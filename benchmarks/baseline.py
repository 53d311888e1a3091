"""Debiased-CAM as one would first write it, for `training.py`: compiled, with the teacher's maps stored once.

It caches no features and has no closed form. It is given its pictures decoded, blurred and in memory,
and no gradient enters the frozen trunk.
"""

import keras
import numpy as np
import tensorflow as tf

from dcam.graph.copying import copy_graph
from dcam.graph.graph import Graph
from dcam.models.network import Network


class Baseline:
    def __init__(self, network: Network, learning_rate: float, cam_weight: float) -> None:
        self._trunk, self._cam_weight = network.trunk, cam_weight
        self.student, self.teacher = (self._copy(network) for _ in range(2))
        self._variables = [variable for part in self.student for variable in part.trainable_weights]
        self._optimizer = keras.optimizers.Adam(learning_rate)
        self._optimizer.build(self._variables)
        self.step, self.explain, self.teach = (
            tf.function(each, autograph=False) for each in (self._step, self._explain, self._teach)
        )

    @staticmethod
    def _copy(network: Network) -> tuple[keras.Model, keras.Layer]:
        tail, dense = (
            copy_graph(Graph.of(network.tail)).to_model("tail"),
            keras.layers.Dense(network.class_count),
        )
        for layer in tail.layers:
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
        dense.build((None, tail.output.shape[-1]))
        dense.set_weights(network.head.get_weights())
        return tail, dense

    @staticmethod
    def _answer(
        parts: tuple[keras.Model, keras.Layer], features: tf.Tensor, labels: tf.Tensor
    ) -> list[tf.Tensor]:
        activations = parts[0](features)
        with tf.GradientTape() as tape:
            tape.watch(activations)
            logits = parts[1](tf.reduce_mean(activations, (1, 2)))
            own = tf.one_hot(labels, logits.shape[1])
            log_odds = tf.reduce_sum(logits * own, 1) - tf.reduce_logsumexp(logits - 1e9 * own, 1)
        weights = tf.reduce_mean(tape.gradient(log_odds, activations), (1, 2), keepdims=True)
        cams = tf.nn.relu(tf.reduce_sum(weights * activations, 3))
        return [logits, tf.math.divide_no_nan(cams, tf.reduce_max(cams, (1, 2), keepdims=True))]

    def _explain(self, images: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
        return self._answer(self.student, self._trunk(images), labels)

    def _teach(self, clean: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self._answer(self.teacher, self._trunk(clean), labels)[1]

    def _step(self, biased: tf.Tensor, target: tf.Tensor | None, labels: np.ndarray) -> tf.Tensor:
        """`target` is the teacher's maps. Without them it fine-tunes."""
        features = self._trunk(biased)
        with tf.GradientTape() as tape:
            logits, cams = self._answer(self.student, features, labels)
            loss = tf.reduce_mean(
                keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
            )
            if target is not None:
                loss += self._cam_weight * tf.reduce_mean(tf.square(cams - target))
        self._optimizer.apply(tape.gradient(loss, self._variables), self._variables)
        return loss
