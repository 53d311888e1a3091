"""The two terms that `deep` and `full` add to the paper's loss."""

import tensorflow as tf

from dcam.losses import cam_correlations
from dcam.tasks import Task
from dcam.training.method import Batch, Outputs, Term, mean_squares

_LEAST_VARIANCE = 1e-4  # It bounds the gradient for a map that is nearly constant.


def feature_loss(batch: Batch, outputs: Outputs, task: Task) -> tf.Tensor | None:
    """Each block's squared error, relative to the teacher's mean square so that all blocks count alike."""
    if outputs.teacher_blocks is None:
        return None
    differences = [ours - theirs for ours, theirs in zip(outputs.blocks, outputs.teacher_blocks, strict=True)]
    errors = mean_squares(differences, batch.sample_weights)
    return tf.reduce_mean(tf.math.divide_no_nan(errors, outputs.teacher_mean_squares))


def correlation_loss(batch: Batch, outputs: Outputs, task: Task) -> tf.Tensor | None:
    """One minus the PCC of the two maps. Unlike the squared error, it does not hinge on each map's peak."""
    if batch.unbiased_cams is None:
        return None
    correlations = cam_correlations(batch.unbiased_cams, outputs.cams, _LEAST_VARIANCE)
    return tf.reduce_sum((1 - correlations) * batch.cam_weights)


FEATURES = Term(feature_loss, "feature_weight", debiases=True)
CORRELATION = Term(correlation_loss, "correlation_weight", debiases=True)
