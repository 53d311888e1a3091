"""Fitting a photo meter's reader, and the small layers after it, to statistics that are held in memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.models.network import assign
from dcam.models.photo_meter import PhotoMeter

_RATE, _WEIGHT_DECAY = 3e-3, 0.05
# Statistics that vary less than this are not magnified: real cameras differ from the simulator by as much.
_LEAST_VARIANCE = 0.03
_JITTER = 0.03
_STEPS_TO_REPAY_XLA = 1000


def fit_meter(
    meter: PhotoMeter,
    heads: Sequence[keras.Variable],
    loss: Callable[..., tf.Tensor],
    statistics: np.ndarray,
    arrays: Sequence[np.ndarray],
    steps: int,
    rng: np.random.Generator,
    batch_size: int = 32,
) -> None:
    """Sets the reader and `heads` to minimise `loss(reading, *rows of arrays)` by AdamW, from a new start.

    The variables are assigned only at the end, so the result is the same under any distribution strategy.
    """
    mean = statistics.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(statistics.T, bias=True))
    whiten = np.float32(axes / np.sqrt(variances + _LEAST_VARIANCE))
    variables = [*meter.variables, *heads]
    values = [np.zeros(variable.shape, np.float32) for variable in variables]
    for kernel in values[0], values[2]:
        kernel[:] = rng.normal(0, len(kernel) ** -0.5, kernel.shape)

    # XLA halves a step's time on a CPU. On a GPU it needs more of CUDA, so it is never used there unasked.
    is_compiled = steps >= _STEPS_TO_REPAY_XLA and not tf.config.list_logical_devices("GPU")

    @tf.function(autograph=False, jit_compile=is_compiled)
    def step(state: Any, rate: tf.Tensor, inputs: tf.Tensor, rows: list[tf.Tensor]) -> Any:
        weights, means, squares = state
        with tf.GradientTape() as tape:
            tape.watch(weights)
            with keras.StatelessScope(list(zip(variables, weights, strict=True))):
                total = loss(meter.read(inputs), *rows)
        gradients = tape.gradient(total, weights, unconnected_gradients="zero")
        means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients, strict=True)]
        squares = [0.99 * s + 0.01 * g * g for s, g in zip(squares, gradients, strict=True)]
        moves = (m / (tf.sqrt(s) + 1e-8) for m, s in zip(means, squares, strict=True))
        return (
            [w - rate * (m + _WEIGHT_DECAY * w) for w, m in zip(weights, moves, strict=True)],
            means,
            squares,
        )

    state = tf.nest.map_structure(tf.constant, (values, *[[np.zeros_like(each) for each in values]] * 2))
    for number in range(steps):
        rows, done = rng.integers(len(statistics), size=batch_size), (number + 0.5) / steps
        rate = _RATE * min(1, done / 0.05) * (1 + math.cos(math.pi * done)) / 2
        jittered = statistics[rows] + rng.normal(0, _JITTER, (batch_size, len(mean))).astype(np.float32)
        state = step(state, np.float32(rate), (jittered - mean) @ whiten, [each[rows] for each in arrays])
    kernel, bias, *rest = (each.numpy() for each in state[0])
    assign(variables, [whiten @ kernel, bias - mean @ whiten @ kernel, *rest])
