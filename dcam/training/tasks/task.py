"""What the runner needs of a task."""

import abc
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from dcam.data.dataset import Dataset, Photos
from dcam.evaluation.predictions import Predictions
from dcam.models.network import Network
from dcam.training.settings import Settings

Statistic = Callable[[np.ndarray], np.ndarray]
"""From the bootstrap's draws to a value for each resample."""


class Task(abc.ABC):
    activation = "softmax"
    metrics: tuple[str, ...]
    """The keys of `scores`. The first is the one that reports lead with."""
    network_type: type[Network] = Network

    @abc.abstractmethod
    def new_network(
        self, trunk: keras.Model, tail: keras.Model, dataset: Dataset, settings: Settings, method: str
    ) -> tuple[Network, list[str]]:
        """A network with a new head, and the names of what that scores."""

    @abc.abstractmethod
    def labelled(self, photos: Photos, dataset: Dataset, classes: Sequence[str], network: Network) -> Photos:
        """The photos, with their targets in the model's own numbers."""

    @abc.abstractmethod
    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The label loss of each photo."""

    @abc.abstractmethod
    def scores(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> dict[str, Statistic]:
        """How good the predictions are, by metric."""

    @abc.abstractmethod
    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        """0 for a model that ignores the photo, 1 for a perfect one."""

    @abc.abstractmethod
    def explained(self, photos: Photos, position: int, classes: Sequence[str]) -> str:
        """What a photo's first map is the map of."""

    def constant_scores(self, known: Photos, photos: Photos) -> dict[str, Statistic]:
        """The scores of the best answer that ignores the photo, where readers cannot tell them unaided."""
        return {}

    def photo_weights(self, labels: np.ndarray) -> np.ndarray:
        return np.ones(len(labels), np.float32)
