"""Debiased-CAM's loss (Zhang, Dimiccoli and Lim 2022):

    L = L_label + cam_weight · L_cam + level_weight · L_level

A recipe may add terms. Each is a weighted sum over the photos on one device, with weights that add up to 1
over the whole batch. The devices' terms therefore add up to the batch's mean.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from dcam.losses import cam_errors
from dcam.tasks import Task


class Batch(NamedTuple):
    """N biased photos and their targets. A target is None if the job has no use for it."""

    features: tf.Tensor
    """(N, H, W, C): the trunk's output for the biased photos."""
    labels: tf.Tensor
    """(N, L) class numbers, or (N, L, steps) word numbers, padded with -1. Each of the L has its own map."""
    sample_weights: tf.Tensor
    """(N,): 1 / the size of the whole batch, or 0 for a row that only fills up a device."""
    class_weights: tf.Tensor
    """(N,): the factor that balances the classes in the label loss."""
    cam_weights: tf.Tensor
    """(N, L): as `sample_weights`, but divided among each photo's labels."""
    unbiased_cams: tf.Tensor | None
    """(N, L, h, w): the teacher's maps of the clean photos."""
    soft_labels: tf.Tensor | None
    """(N, classes): the teacher's probabilities for the clean photos, if they replace the labels."""
    scaled_levels: tf.Tensor | None
    """(N, biases): the true bias levels, on a scale from 0 to 1."""
    clean_features: tf.Tensor | None
    """(N, H, W, C): the trunk's output for the clean photos, on which the teacher's tail is run."""


class Outputs(NamedTuple):
    """What the student makes of a batch, and what the teacher makes of its clean photos."""

    logits: tf.Tensor
    """(N, classes), or (N, L, steps, words)."""
    cams: tf.Tensor
    """(N, L, h, w): the student's Grad-CAMs, each with a maximum of 1. They are differentiable."""
    scaled_levels: tf.Tensor | None
    """(N, biases): the predicted levels."""
    blocks: Sequence[tf.Tensor]
    """The output of each block of the student's tail. The maps are made from the last."""
    teacher_blocks: Sequence[tf.Tensor] | None
    teacher_mean_squares: tf.Tensor | None
    """(blocks,): the mean square of each of the teacher's blocks, over the whole batch."""


def label_loss(batch: Batch, outputs: Outputs, task: Task) -> tf.Tensor:
    """The task's own loss, such as cross-entropy, against the labels or the teacher's probabilities."""
    if batch.soft_labels is not None:
        return tf.reduce_sum(task.soft_losses(outputs.logits, batch.soft_labels) * batch.sample_weights)
    return tf.reduce_sum(
        task.losses(outputs.logits, batch.labels) * batch.class_weights * batch.sample_weights
    )


def cam_loss(batch: Batch, outputs: Outputs, task: Task) -> tf.Tensor | None:
    """The mean squared difference between the student's map and the Unbiased-CAM."""
    if batch.unbiased_cams is None:
        return None
    return tf.reduce_sum(cam_errors(batch.unbiased_cams, outputs.cams) * batch.cam_weights)


def level_loss(batch: Batch, outputs: Outputs, task: Task) -> tf.Tensor | None:
    """The squared error of the predicted bias level."""
    if batch.scaled_levels is None:
        return None
    return tf.reduce_sum(
        tf.square(outputs.scaled_levels - batch.scaled_levels) * batch.sample_weights[:, None]
    )


def mean_squares(blocks: Sequence[tf.Tensor], sample_weights: tf.Tensor) -> tf.Tensor:
    by_photo = (tf.reduce_mean(tf.square(block), axis=range(1, block.shape.rank)) for block in blocks)
    return tf.stack([tf.reduce_sum(squares * sample_weights) for squares in by_photo])


@dataclasses.dataclass(frozen=True)
class Term:
    """One term of the loss."""

    loss: Callable[[Batch, Outputs, Task], tf.Tensor | None]
    """Returns None if the batch lacks the term's target."""
    weight_setting: str | None
    """The name of the setting that multiplies it; None for a weight of 1."""
    debiases: bool
    """If so, fine-tuned variants ignore it, and single-task variants use it only to pick their epoch."""


TERMS = {
    "label": Term(label_loss, None, debiases=False),
    "cam": Term(cam_loss, "cam_weight", debiases=True),
    "level": Term(level_loss, "level_weight", debiases=False),
}


def total_loss(
    terms: Mapping[str, Term],
    loss_weights: Mapping[str, tf.Tensor],
    batch: Batch,
    outputs: Outputs,
    task: Task,
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """The weighted sum, and the unweighted value of each term that has a target."""
    values = {name: term.loss(batch, outputs, task) for name, term in terms.items()}
    values = {name: value for name, value in values.items() if value is not None}
    return sum(loss_weights[name] * value for name, value in values.items()), values
