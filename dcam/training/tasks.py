"""What a model predicts. Labels are (N, most labels on a photo) class numbers, padded with -1."""

import abc

import numpy as np
import tensorflow as tf

from dcam.evaluation import metrics


class Task(abc.ABC):
    activation: str

    @abc.abstractmethod
    def losses(self, logits: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        """The label loss of each photo. `truth` is 1 for its labels and 0 elsewhere."""

    @abc.abstractmethod
    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """How right each photo's prediction is, from 0 to 1. Accuracy is the mean."""

    @abc.abstractmethod
    def skill(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        """0 for a model that guesses, 1 for a perfect one."""

    def photo_weights(self, labels: np.ndarray) -> np.ndarray:
        return np.ones(len(labels), np.float32)


class SingleLabel(Task):
    activation = "softmax"

    def losses(self, logits: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(truth * tf.nn.log_softmax(logits), axis=1)

    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return truth[np.arange(len(truth)), probabilities.argmax(axis=1)]

    def skill(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        balanced = np.average(
            self.correct(probabilities, truth), weights=self.photo_weights(truth.argmax(1)[:, None])
        )
        chance = 1 / truth.any(axis=0).sum()
        return float((balanced - chance) / (1 - chance))

    def photo_weights(self, labels: np.ndarray) -> np.ndarray:
        """Balanced: every class weighs the same in all, and the mean weight is 1."""
        _, classes, counts = np.unique(labels[:, 0], return_inverse=True, return_counts=True)
        return (len(labels) / len(counts) / counts[classes]).astype(np.float32)


class MultiLabel(Task):
    activation = "sigmoid"

    def losses(self, logits: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(truth, logits), axis=1)

    def correct(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return ((probabilities > 0.5) == truth).mean(axis=1)

    def skill(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        once = np.ones((1, len(truth)))
        score, chance = (metrics.pr_auc(p, truth, once)[0] for p in (probabilities, np.zeros(truth.shape)))
        return float((score - chance) / (1 - chance)) if chance < 1 else 1.0


TASKS: dict[str, Task] = {"single_label": SingleLabel(), "multi_label": MultiLabel()}


def truth_table(labels: np.ndarray, class_count: int) -> np.ndarray:
    """(N, classes) booleans."""
    truth = np.zeros((len(labels), class_count + 1), bool)
    np.put_along_axis(truth, labels, True, axis=1)  # The padding, -1, lands in the spare last column.
    return truth[:, :-1]
