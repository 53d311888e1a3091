"""The terms of the loss, and how much each weighs for a variant.

A term is a sum over photos, each times its portion of the whole batch, so that the devices' terms add up.
"""

from typing import Any

import numpy as np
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
    labels, portions = batch["labels"], batch["portions"]
    logits, cams, shares = network.answer(blocks[-1], labels, "shares" in batch, training)
    terms = {
        "label": tf.reduce_sum(task.losses(logits, labels) * batch["photo_weights"] * portions),
        "cam": cam_loss(cams, batch["cams"], batch["map_portions"]),
    }
    if shares is not None:
        terms["level"] = tf.reduce_sum(tf.square(shares - batch["shares"]) * portions[:, None])
    if "blocks" in batch:
        terms["features"] = feature_loss(blocks, batch["blocks"], batch["squares"], portions)
    return terms


def cam_loss(cams: tf.Tensor, targets: tf.Tensor, portions: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.reduce_mean(tf.square(cams - targets), axis=(2, 3)) * portions)


def map_portions(labels: np.ndarray) -> np.ndarray:
    """The weights of a mean over each photo's labels, then over the batch's photos that have any."""
    counts = (labels >= 0).sum(axis=1, keepdims=True)
    return ((labels >= 0) / np.maximum(counts * np.count_nonzero(counts), 1)).astype(np.float32)
