"""Values, such as a count or a place. The teacher's for the clean photo are the only truth that is needed."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dcam import metrics
from dcam.data.dataset import Dataset, Photos
from dcam.models.network import Network
from dcam.models.predictions import Predictions
from dcam.models.regressor import Regressor
from dcam.tasks.task import Statistic, Task

_MOST_MAPPED = 4  # Each map of a photo costs a pass through the head.
# An error of one standard deviation then weighs about as much as a lost map does.
_WEIGHT = 100.0


class Regression(Task):
    """Only a user's own model has this task."""

    name, classifies, outputs, activation = "regression", False, "values", "linear"
    metrics = ("value_error",)
    network_type = Regressor

    def takes(self, dataset: Dataset) -> bool:
        return True

    def labelled(self, photos: Photos, dataset: Dataset, classes: Sequence[str], network: Network) -> Photos:
        """A photo's labels are the values that are mapped: the first, and others in turn."""
        count, others = min(len(classes), _MOST_MAPPED), max(1, len(classes) - 1)
        turns = 1 + np.arange(len(photos) * (count - 1)).reshape(len(photos), -1) % others
        return dataclasses.replace(photos, labels=np.pad(turns, ((0, 0), (1, 0))).astype(np.int32))

    def soft_labels(self, teacher: np.ndarray, activation: str) -> np.ndarray:
        """The values, and then their spreads, which make the loss the same in any unit."""
        spreads = np.broadcast_to(teacher.std(axis=0) + 1e-3 * np.abs(teacher).mean() + 1e-12, teacher.shape)
        return np.hstack([teacher, spreads])

    def soft_losses(self, logits: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        values, spreads = tf.split(probabilities, 2, axis=1)
        return _WEIGHT * tf.reduce_mean(tf.square((logits - values) / spreads), axis=1)

    def against_teacher(self, answers: np.ndarray, teacher: np.ndarray) -> dict[str, np.ndarray]:
        return {"value_error": np.abs(answers - teacher).mean(axis=1, dtype=float)}

    def constant_scores(self, known: Photos, photos: Photos, teacher: Predictions) -> dict[str, Statistic]:
        errors = self.against_teacher(np.median(teacher.probabilities, axis=0), teacher.probabilities)
        return {name: functools.partial(metrics.mean, each) for name, each in errors.items()}

    def explained(self, photos: Photos, position: int, classes: Sequence[str]) -> str:
        return f"what raises {classes[0]}"
