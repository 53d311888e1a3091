"""A classifier on photos without labels, where the teacher's top class stands in for each photo's label."""

from collections.abc import Sequence

import numpy as np

from dcam.data.dataset import Photos
from dcam.models.predictions import Predictions
from dcam.tasks.classification import Classification, MultiLabel, SingleLabel
from dcam.tasks.task import Statistic, Task


class _Unlabelled(Classification):
    metrics = ("agreement",)

    def scores(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> dict[str, Statistic]:
        """There is no truth to score against. `Results` adds the agreement with the teacher."""
        return {}

    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        return 1.0

    def class_weights(self, labels: np.ndarray) -> np.ndarray:
        """Balancing would give a class that the teacher named once, perhaps wrongly, a great weight."""
        return Task.class_weights(self, labels)


class _SingleLabel(_Unlabelled, SingleLabel):
    pass


class _MultiLabel(_Unlabelled, MultiLabel):
    pass


WITHOUT_LABELS: dict[str, Task] = {task.name: task for task in (_SingleLabel(), _MultiLabel())}
