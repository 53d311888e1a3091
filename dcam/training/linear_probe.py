"""A new head, fitted to the frozen features before any layer is retrained.

Under a random head, the first gradients damage pretrained features, and a short run on few photos ends up
worse than if it had left them alone (Kumar et al. 2022).
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from dcam.features.live import FeatureSource, in_batches
from dcam.models.fusion import fused
from dcam.models.network import Network, assign
from dcam.tasks import Task, truth_table

# The L2 penalty, for features whose mean squared length is 1. Accuracy is flat over a factor of 100.
PENALTY = 2e-5
_STEPS, _BATCH_SIZE = 800, 32


def fit_head(network: Network, task: Task, source: FeatureSource) -> None:
    """Sets a pool-then-dense head to the logistic regression of the labels on its inputs."""
    labels, run_tail = source.view.photos.labels, fused(network.tail)
    pool = tf.function(
        lambda features: tf.reduce_mean(run_tail(features), axis=(1, 2)),
        input_signature=[tf.TensorSpec(network.tail.input.shape)],
        autograph=False,
    )
    batches = source.features(in_batches(np.arange(len(labels)), _BATCH_SIZE))
    pooled = np.concatenate([pool(features) for features in batches])
    truth, activation = truth_table(labels, network.class_count), keras.activations.get(task.activation)
    assign(network.head.weights, logistic_regression(pooled, truth, task.class_weights(labels), activation))


def logistic_regression(
    features: np.ndarray, truth: np.ndarray, class_weights: np.ndarray, activation: Callable
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias, by Nesterov's method, on features scaled so that one step size always works."""
    row_weights = (class_weights / class_weights.sum()).astype(np.float32)
    mean = row_weights @ features
    scale = np.sqrt(row_weights @ np.square(features - mean).sum(axis=1)) or np.float32(1)
    inputs = np.hstack([(features - mean) / scale, np.ones((len(features), 1), np.float32)])
    solution = ahead = np.zeros((inputs.shape[1], truth.shape[1]), np.float32)
    for step in range(_STEPS):
        errors = np.asarray(activation(tf.constant(inputs @ ahead))) - truth
        gradient = inputs.T @ (errors * row_weights[:, None])
        gradient[:-1] += PENALTY * ahead[:-1]
        previous, solution = solution, ahead - 2 * gradient
        ahead = solution + step / (step + 3) * (solution - previous)
    kernel = solution[:-1] / scale
    return kernel, solution[-1] - mean @ kernel
