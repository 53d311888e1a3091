"""The interface of every task."""

import abc
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from dcam.data.dataset import Dataset, Photos
from dcam.models.network import Network
from dcam.models.predictions import Predictions
from dcam.settings import TeacherSettings

Statistic = Callable[[np.ndarray], np.ndarray]
"""Takes the bootstrap's draws, and returns a value for each resample."""


class Task(abc.ABC):
    """What a model predicts: its head, its label loss and its scores."""

    name: str
    classifies = True
    """Whether it scores a fixed list of classes, as ROAD, bundles and audits need."""
    outputs = "classes"
    """What the model's outputs are called in messages."""
    activation = "softmax"
    metrics: tuple[str, ...]
    """The keys of `scores` or `against_teacher`. The first is the one that reports lead with."""
    network_type: type[Network] = Network

    @abc.abstractmethod
    def takes(self, dataset: Dataset) -> bool:
        """Whether its models can be trained and tested on such data."""

    def new_network(
        self, trunk: keras.Model, tail: keras.Model, dataset: Dataset, settings: TeacherSettings, method: str
    ) -> tuple[Network, list[str]]:
        """A network with a new head, and the names of what that scores."""
        raise NotImplementedError

    @abc.abstractmethod
    def labelled(self, photos: Photos, dataset: Dataset, classes: Sequence[str], network: Network) -> Photos:
        """The photos, with their targets in the model's own numbers."""

    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The label loss of each photo."""
        raise NotImplementedError

    def scores(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> dict[str, Statistic]:
        """How good the predictions are, by metric. Empty if the photos hold no truth to score against."""
        return {}

    def against_teacher(self, answers: np.ndarray, teacher: np.ndarray) -> dict[str, np.ndarray]:
        """How each photo's answer compares with the teacher's for the clean photo, by metric."""
        return {}

    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        """0 for a model that ignores the photo, and 1 for a perfect one or where nothing can tell."""
        return 1.0

    @abc.abstractmethod
    def explained(self, photos: Photos, position: int, classes: Sequence[str]) -> str:
        """What a photo's first map is the map of."""

    def soft_labels(self, teacher: np.ndarray, activation: str) -> np.ndarray:
        """What `soft_losses` takes, from the answers of a teacher whose head has that activation."""
        return teacher

    def soft_losses(self, logits: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        """The label loss of each photo, when a teacher's probabilities stand in for its labels."""
        raise NotImplementedError

    def constant_scores(self, known: Photos, photos: Photos, teacher: Predictions) -> dict[str, Statistic]:
        """The scores of the best answer that ignores the photo. Empty where chance is obvious."""
        return {}

    def class_weights(self, labels: np.ndarray) -> np.ndarray:
        """(N,): how much each photo counts in the label loss. The mean is 1."""
        return np.ones(len(labels), np.float32)
