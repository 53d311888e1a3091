"""The terms of the loss, and how much each weighs for a variant."""

from typing import Any

import tensorflow as tf

from dcam.models.network import Network
from dcam.training.feature_matching import feature_loss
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
    return weights


def loss_terms(
    network: Network, task: Task, blocks: list[tf.Tensor], batch: dict[str, Any], training: bool
) -> dict[str, tf.Tensor]:
    """Every term whose target the batch holds, unweighted. The last block's output is what is mapped."""
    labels = batch["labels"]
    logits, cams, shares = network.answer(blocks[-1], labels, "shares" in batch, training)
    truth = tf.reduce_sum(tf.one_hot(labels, network.class_count), axis=1)
    terms = {
        "label": tf.reduce_mean(task.losses(logits, truth) * batch["photo_weights"]),
        "cam": cam_loss(cams, batch["cams"], labels),
    }
    if shares is not None:
        terms["level"] = tf.reduce_mean(tf.reduce_sum(tf.square(shares - batch["shares"]), axis=1))
    if "blocks" in batch:
        terms["features"] = feature_loss(blocks, batch["blocks"])
    return terms


def cam_loss(cams: tf.Tensor, targets: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return _over_labels(tf.reduce_mean(tf.square(cams - targets), axis=(2, 3)), labels)


def _over_labels(errors: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The mean over each photo's labels, then over the photos that have any."""
    present = tf.cast(labels >= 0, errors.dtype)
    counts = tf.reduce_sum(present, axis=1)
    per_photo = tf.math.divide_no_nan(tf.reduce_sum(errors * present, axis=1), counts)
    return tf.math.divide_no_nan(tf.reduce_sum(per_photo), tf.reduce_sum(tf.sign(counts)))
