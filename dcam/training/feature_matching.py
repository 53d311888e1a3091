"""The deep recipe's main loss: each block's output should be what the teacher's is on the clean photo."""

from collections.abc import Sequence

import tensorflow as tf

from dcam.models.graph import Graph, Value


def outputs_at(graph: Graph, values: Sequence[Value], features: tf.Tensor) -> list[tf.Tensor]:
    known: dict[Value, tf.Tensor] = {}
    graph.run(features, known)
    return [tf.cast(known[value], tf.float32) for value in values]


def mean_squares(blocks: Sequence[tf.Tensor], portions: tf.Tensor) -> tf.Tensor:
    """These photos' part of each block's mean square over the whole batch."""
    return tf.stack([tf.reduce_sum(tf.reduce_mean(tf.square(b), axis=(1, 2, 3)) * portions) for b in blocks])


def feature_loss(
    ours: Sequence[tf.Tensor], theirs: Sequence[tf.Tensor], squares: tf.Tensor, portions: tf.Tensor
) -> tf.Tensor:
    """Each block's squared error is relative to the teacher's mean square, so that all blocks count alike."""
    errors = mean_squares([a - b for a, b in zip(ours, theirs, strict=True)], portions)
    return tf.reduce_mean(tf.math.divide_no_nan(errors, squares))
