"""Muon (Jordan et al. 2024) for the tail's kernels, Adam for the rest.

A kernel's gradient is dominated by a few directions. Muon steps equally far along all of them, which gets
more out of the few hundred steps that a CPU can afford. The step is a share of the kernel's own size, so
that one learning rate suits models whose weights differ a hundredfold in scale.
"""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from dcam.graph.keras_internals import momentum_of, variable_key

_MOMENTUM = 0.9
_STEP_FACTOR = 5.0  # A step's norm is this factor times the learning rate times the kernel's norm.
_SMALLEST = 1e-3  # A kernel counts as at least this large in each entry, so that one of zeros can move.
# Four rounds of this odd quintic take any singular value from 0.005 to 1 into 0.65 to 1.25.
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 4


class Muon(keras.optimizers.Adam):
    """Keeps each kernel's velocity in the variable where Adam would keep its momentum."""

    def __init__(
        self,
        learning_rate: float,
        dense_kernels: Iterable[keras.Variable] = (),
        zero_kernels: Iterable[keras.Variable] = (),
    ) -> None:
        """It takes every convolution's kernel, and `dense_kernels`, which leave out those of the heads.

        `zero_kernels` start at zero, and step as if they had half the size of a newly initialised kernel.
        """
        super().__init__(learning_rate)
        self._dense_keys = {variable_key(self, kernel) for kernel in dense_kernels}
        self._zero_keys = {variable_key(self, kernel) for kernel in zero_kernels}

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) != 4 and variable_key(self, variable) not in self._dense_keys:
            return super().update_step(gradient, variable, learning_rate)
        momentum = momentum_of(self, variable)
        velocity = _MOMENTUM * momentum + gradient
        momentum.assign(velocity)
        # Attention splits the outputs of its first three kernels into heads, and the inputs of its last.
        has_heads_last = len(variable.shape) == 3 and variable.shape[0] > variable.shape[-1]
        matrix = (variable.shape[0], -1) if has_heads_last else (-1, variable.shape[-1])
        direction = orthogonalised(tf.reshape(gradient + _MOMENTUM * velocity, matrix))
        size = tf.maximum(tf.norm(variable), _SMALLEST * variable.shape.num_elements() ** 0.5)
        if variable_key(self, variable) in self._zero_keys:
            size = variable.shape[-1] ** 0.5 / 2
        length = tf.math.divide_no_nan(_STEP_FACTOR * learning_rate * size, tf.norm(direction))
        variable.assign_sub(tf.reshape(direction * length, variable.shape))


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz rounds on its Gram matrix."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(orthogonalised(tf.transpose(matrix)))
    matrix = tf.math.l2_normalize(matrix, epsilon=1e-24)
    gram, identity = tf.matmul(matrix, matrix, transpose_a=True), tf.eye(matrix.shape[1])
    product = None
    for _ in range(_ROUNDS):
        factor = _QUINTIC[0] * identity + _QUINTIC[1] * gram + _QUINTIC[2] * (gram @ gram)
        product = factor if product is None else product @ factor
        gram = factor @ gram @ factor
    return matrix @ product
