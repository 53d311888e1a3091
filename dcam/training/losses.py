"""The terms of the loss, and how much each weighs for a variant."""

from typing import Any

import tensorflow as tf

from dcam.models.network import Network
from dcam.training.settings import DeepSettings, Settings
from dcam.training.tasks import Task
from dcam.training.variants import Variant


def term_weights(variant: Variant, settings: Settings) -> dict[str, float]:
    """The variant's own loss, which picks its epoch."""
    weights = {"label": 1.0, "level": settings.level_weight}
    if variant.scores_cam:
        weights["cam"] = settings.cam_weight
        if isinstance(settings, DeepSettings):
            weights["features"] = settings.feature_weight
            weights["correlation"] = settings.correlation_weight
            weights["other"] = settings.other_weight
            weights["distil"] = settings.distil_weight
    return weights


def loss_terms(
    network: Network, task: Task, activations: tf.Tensor, batch: dict[str, Any], training: bool
) -> dict[str, tf.Tensor]:
    """Every term whose target the batch holds, unweighted."""
    labels = batch["labels"]
    logits, cams, shares = network.answer(activations, labels, "shares" in batch, training)
    truth = tf.reduce_sum(tf.one_hot(labels, network.class_count), axis=1)
    terms = {
        "label": tf.reduce_mean(task.losses(logits, truth) * batch["photo_weights"]),
        "cam": cam_loss(cams, batch["cams"], labels),
        "correlation": correlation_loss(cams, batch["cams"], labels),
    }
    if shares is not None:
        terms["level"] = tf.reduce_mean(tf.reduce_sum(tf.square(shares - batch["shares"]), axis=1))
    if "activations" in batch:
        error, size = (
            tf.reduce_mean(tf.square(x)) for x in (activations - batch["activations"], batch["activations"])
        )
        terms["features"] = tf.math.divide_no_nan(error, size)
        wrong = network.answer(activations, batch["wrong"], False)[1]
        terms["other"] = correlation_loss(wrong, batch["wrong_cams"], batch["wrong"])
        soft = tf.nn.softmax(tf.math.log(batch["probabilities"] + 1e-20) / 3)
        terms["distil"] = 9 * tf.reduce_mean(
            tf.reduce_sum(soft * (tf.math.log(soft) - tf.nn.log_softmax(logits / 3)), 1)
        )
    return terms


def cam_loss(cams: tf.Tensor, targets: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return _over_labels(tf.reduce_mean(tf.square(cams - targets), axis=(2, 3)), labels)


def correlation_loss(cams: tf.Tensor, targets: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """1 - PCC. The epsilon keeps a flat map's gradient finite."""
    first, second = (
        tf.math.l2_normalize(maps - tf.reduce_mean(maps, (2, 3), keepdims=True), (2, 3), epsilon=1e-4)
        for maps in (cams, targets)
    )
    return _over_labels(1 - tf.reduce_sum(first * second, axis=(2, 3)), labels)


def _over_labels(errors: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The mean over each photo's labels, then over the photos that have any."""
    present = tf.cast(labels >= 0, errors.dtype)
    counts = tf.reduce_sum(present, axis=1)
    per_photo = tf.math.divide_no_nan(tf.reduce_sum(errors * present, axis=1), counts)
    return tf.math.divide_no_nan(tf.reduce_sum(per_photo), tf.reduce_sum(tf.sign(counts)))
