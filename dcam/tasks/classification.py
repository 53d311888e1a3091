"""One class a photo, or several. Labels are (N, most labels on a photo) class numbers, padded with -1."""

import abc
import dataclasses
import functools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from dcam import metrics
from dcam.data.dataset import Dataset, Photos
from dcam.data.imagenet import NAMES
from dcam.errors import DcamError, some
from dcam.graph.class_numbers import class_number
from dcam.models.heads import pooled_head
from dcam.models.network import Network
from dcam.models.predictions import Predictions
from dcam.settings import TeacherSettings
from dcam.tasks.task import Statistic, Task


class Classification(Task):
    """A new head pools the activations and applies one dense layer."""

    metrics: tuple[str, ...] = ("pr_auc", "accuracy")

    @abc.abstractmethod
    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """How right each photo's prediction is, from 0 to 1. Accuracy is the mean."""

    def takes(self, dataset: Dataset) -> bool:
        return dataset.task != "caption"

    def new_network(
        self, trunk: keras.Model, tail: keras.Model, dataset: Dataset, settings: TeacherSettings, method: str
    ) -> tuple[Network, list[str]]:
        head = pooled_head(tail.output.shape[1:], len(dataset.classes), self.activation == "softmax", method)
        return Network(trunk, tail, head, self.activation), dataset.classes

    def labelled(self, photos: Photos, dataset: Dataset, classes: Sequence[str], network: Network) -> Photos:
        if not dataset.has_labels:
            return photos
        # ImageNet's folders are named by WordNet ID, and a model's classes may have the readable names.
        names = [name if name in classes else NAMES.get(name, name) for name in dataset.classes]
        if unknown := [own for own, name in zip(dataset.classes, names, strict=True) if name not in classes]:
            raise DcamError(
                f"{dataset.name}: the model has no class {some(unknown)}; its classes are {some(classes)}"
            )
        numbers = np.array([*(class_number(name, classes) for name in names), -1], np.int32)
        return dataclasses.replace(photos, labels=numbers[photos.labels])

    def scores(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> dict[str, Statistic]:
        truth = truth_table(photos.labels, len(classes))
        return {
            "pr_auc": metrics.PrAuc(answers.probabilities, truth),
            "accuracy": functools.partial(metrics.mean, self.correct(answers.probabilities, truth)),
        }

    def against_teacher(self, answers: np.ndarray, teacher: np.ndarray) -> dict[str, np.ndarray]:
        return {"agreement": (answers.argmax(axis=1) == teacher.argmax(axis=1)).astype(float)}

    def soft_labels(self, teacher: np.ndarray, activation: str) -> np.ndarray:
        if activation == self.activation:
            return teacher
        # A sigmoid head that picks one class was trained as a softmax of its logits.
        odds = teacher / np.maximum(1 - teacher, 1e-7) + 1e-30
        return odds / odds.sum(axis=1, keepdims=True)

    def explained(self, photos: Photos, position: int, classes: Sequence[str]) -> str:
        name = classes[photos.labels[position, 0]]
        return NAMES.get(name, name)


class SingleLabel(Classification):
    """A softmax over the classes."""

    name = "single_label"

    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(_truth(logits, targets) * tf.nn.log_softmax(logits), axis=1)

    def soft_losses(self, logits: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(probabilities * tf.nn.log_softmax(logits), axis=1)

    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return truth[np.arange(len(truth)), probabilities.argmax(axis=1)]

    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        truth = truth_table(photos.labels, len(classes))
        correct = self.correct(answers.probabilities, truth)
        chance = 1 / max(2, truth.any(axis=0).sum())
        return float((np.average(correct, weights=self.class_weights(photos.labels)) - chance) / (1 - chance))

    def class_weights(self, labels: np.ndarray) -> np.ndarray:
        """Rare classes count for more, so that every class adds the same total to the loss."""
        _, classes, counts = np.unique(labels[:, 0], return_inverse=True, return_counts=True)
        return (len(labels) / len(counts) / counts[classes]).astype(np.float32)


class MultiLabel(Classification):
    """A sigmoid for each class."""

    name = "multi_label"
    activation = "sigmoid"

    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(_truth(logits, targets), logits), axis=1)

    def soft_losses(self, logits: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(probabilities, logits), axis=1)

    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The Jaccard index. Most labels are absent, so counting those would reward naming none."""
        named = probabilities > 0.5
        either = (named | truth).sum(axis=1)
        return np.where(either, (named & truth).sum(axis=1) / either.clip(1), 1.0)

    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        truth, once = truth_table(photos.labels, len(classes)), np.ones((1, len(photos)))
        score, chance = (metrics.pr_auc(p, truth, once)[0] for p in (answers.probabilities, 0.0 * truth))
        return float((score - chance) / (1 - chance)) if chance < 1 else 1.0


def _truth(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.one_hot(labels, logits.shape[1]), axis=1)


def truth_table(labels: np.ndarray, class_count: int) -> np.ndarray:
    """(N, classes) booleans."""
    truth = np.zeros((len(labels), class_count + 1), bool)
    np.put_along_axis(truth, labels, True, axis=1)  # The padding, -1, lands in the spare last column.
    return truth[:, :-1]
