"""A new head, fitted to the frozen features before any layer is retrained.

Under a random head, the first gradients damage pretrained features, and a short run on few photos ends up
worse than if it had left them alone (Kumar et al. 2022).
"""

import numpy as np
import scipy.optimize
import scipy.special
import tensorflow as tf

from dcam.features.live import FeatureSource, in_batches
from dcam.kernels.fusion import fused
from dcam.models.network import Network, assign
from dcam.tasks import Task, truth_table

# The L2 penalty, for features whose mean squared length is 1. Accuracy is flat over a factor of 100.
PENALTY = 2e-5
_BATCH_SIZE = 32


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
    truth = truth_table(labels, network.class_count)
    assign(
        network.head.weights, logistic_regression(pooled, truth, task.class_weights(labels), task.activation)
    )


def logistic_regression(
    features: np.ndarray,
    truth: np.ndarray,
    class_weights: np.ndarray,
    activation: str,
    penalty: float = PENALTY,
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias, by L-BFGS, on features that are scaled so that one penalty suits any backbone."""
    row_weights = (class_weights / class_weights.sum()).astype(np.float32)
    mean = row_weights @ features
    scale = np.sqrt(row_weights @ np.square(features - mean).sum(axis=1)) or np.float32(1)
    inputs = np.hstack([(features - mean) / scale, np.ones((len(features), 1), np.float32)], dtype=float)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, truth.shape[1])
        logits, penalised = inputs @ weights, np.vstack([weights[:-1], 0 * weights[-1]])
        is_softmax = activation == "softmax"
        totals = scipy.special.logsumexp(logits, 1, keepdims=True) if is_softmax else np.logaddexp(0, logits)
        loss = row_weights @ (totals.sum(axis=1) - (logits * truth).sum(axis=1))
        gradient = inputs.T @ ((np.exp(logits - totals) - truth) * row_weights[:, None])
        return loss + penalty / 2 * np.square(penalised).sum(), (gradient + penalty * penalised).ravel()

    start = np.zeros(inputs.shape[1] * truth.shape[1])
    fit = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-6}
    )
    solution = fit.x.reshape(-1, truth.shape[1])
    kernel = solution[:-1] / scale
    return kernel, solution[-1] - mean @ kernel
