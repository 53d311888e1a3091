"""Gradients that round the same way in every run.

A tensor with several readers has a gradient from each. A GradientTape adds them all at once, starting with
whichever buffer is free, which depends on the timing of the threads. A sum of two has only one result.
"""

from collections.abc import Iterable

import keras
import tensorflow as tf

IN_PAIRS = tf.AggregationMethod.EXPERIMENTAL_TREE


def gradients_of(loss: tf.Tensor, variables: Iterable[keras.Variable | tf.Variable]) -> list[tf.Tensor]:
    """Call it inside a `tf.function`. A variable that the loss does not depend on gets zeros."""
    values = [each.value if isinstance(each, keras.Variable) else each for each in variables]
    found = tf.gradients(loss, values, aggregation_method=IN_PAIRS, unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradient) for gradient in found]
