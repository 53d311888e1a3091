"""The deep recipe's main loss: each block's output should be what the teacher's is on the clean photo."""

from collections.abc import Sequence

import tensorflow as tf

from dcam.models.graph import Graph, Value


def outputs_at(graph: Graph, values: Sequence[Value], features: tf.Tensor) -> list[tf.Tensor]:
    known: dict[Value, tf.Tensor] = {}
    graph.run(features, known)
    return [known[value] for value in values]


def feature_loss(ours: Sequence[tf.Tensor], theirs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Each block's squared error is relative to the teacher's mean square, so that all blocks count alike."""
    errors = [
        tf.math.divide_no_nan(tf.reduce_mean(tf.math.squared_difference(a, b)), tf.reduce_mean(tf.square(b)))
        for a, b in zip(ours, theirs, strict=True)
    ]
    return tf.add_n(errors) / len(errors)
