"""Fitting a photo meter's reader, and the small layers after it, to statistics that are held in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.io import progress
from dcam.kernels.gradients import gradients_of
from dcam.models.meter import PhotoMeter
from dcam.models.network import assign

_RATE, _WARM_UP, _WEIGHT_DECAY = 3e-3, 0.05, 0.05
# Statistics that vary less than this are not magnified: real cameras differ from the simulator by as much.
_LEAST_VARIANCE = 0.03
_JITTER = 0.03
_STEPS_TO_REPAY_XLA = 400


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

    The fit is of copies, in a thread of its own, where no distribution strategy is in scope.
    """
    mean = statistics.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(statistics.T, bias=True))
    whiten = np.float32(axes / np.sqrt(variances + _LEAST_VARIANCE))
    variables = [*meter.variables, *heads]
    values = [np.zeros(variable.shape, np.float32) for variable in variables]
    for kernel in values[0], values[2]:
        kernel[:] = rng.normal(0, len(kernel) ** -0.5, kernel.shape)

    # XLA cuts a CPU's step to a third. On a GPU it needs more of CUDA, so it is never used there unasked.
    is_compiled = steps >= _STEPS_TO_REPAY_XLA and not tf.config.list_logical_devices("GPU")

    def compiled() -> tuple[list[tf.Variable], Any]:
        weights, warm_up = list(map(tf.Variable, values)), round(_WARM_UP * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warm_up, warmup_target=_RATE, warmup_steps=warm_up
        )
        optimizer = keras.optimizers.AdamW(rate, _WEIGHT_DECAY, beta_2=0.99, epsilon=1e-8)
        optimizer.build(weights)

        def step(inputs: tf.Tensor, rows: list[tf.Tensor]) -> None:
            with keras.StatelessScope(list(zip(variables, weights, strict=True))):
                total = loss(meter.read(inputs), *rows)
            optimizer.apply(gradients_of(total, weights))

        return weights, tf.function(step, autograph=False, jit_compile=is_compiled)

    with ThreadPoolExecutor(1) as thread:
        weights, step = thread.submit(compiled).result()
        for _ in progress.counted(range(steps), "Fitting the photo meter", "steps"):
            rows = rng.integers(len(statistics), size=batch_size)
            jittered = statistics[rows] + rng.normal(0, _JITTER, (batch_size, len(mean))).astype(np.float32)
            thread.submit(step, (jittered - mean) @ whiten, [each[rows] for each in arrays]).result()
    kernel, bias, *rest = (each.numpy() for each in weights)
    assign(variables, [whiten @ kernel, bias - mean @ whiten @ kernel, *rest])
