"""From a split's photos and the teacher's maps to the batches of an epoch."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from dcam.features.live import FeatureSource
from dcam.io import cluster
from dcam.models.predictions import Predictions
from dcam.tasks import Task
from dcam.training.method import Batch


@dataclasses.dataclass(frozen=True)
class Examples:
    """What one job trains or validates on."""

    task: Task
    biased: Callable[[int], FeatureSource]
    """The biased photos' features in each epoch."""
    teacher: Predictions | None
    """The teacher's outputs on the clean photos. None while the teacher itself is trained."""
    clean: FeatureSource | None
    """The clean photos' features, if the job matches the teacher's blocks."""
    level_span: tuple[float, float] | None
    """The levels that count as 0 and 1, if the job predicts the level."""
    soft_labels: np.ndarray | None
    """The probabilities that replace the labels, if any do."""

    def __len__(self) -> int:
        return len(self.biased(0).view.photos)

    def batches(self, epoch: int, positions: list[np.ndarray]) -> Iterator[Batch]:
        """This worker's rows of each batch. Rows are repeated, with no weight, to fill every device alike."""
        source = self.biased(epoch)
        photos, levels = source.view.photos, None
        class_weights = self.task.class_weights(photos.labels)
        if self.level_span:
            low, high = self.level_span
            levels = ((source.view.levels - low) / np.subtract(high, low)).reshape(len(photos), -1)
        own = [whole.take(cluster.own_rows(len(whole)), mode="wrap") for whole in positions]
        biased, clean = source.features(own), self.clean.features(own) if self.clean else None
        for whole, taken in zip(positions, own, strict=True):
            rows = cluster.own_rows(len(whole))
            is_real = np.float32(rows < len(whole))
            yield Batch(
                features=next(biased),
                labels=photos.targets[taken],
                sample_weights=is_real / len(whole),
                class_weights=class_weights[taken],
                cam_weights=cam_weights(photos.labels[whole])[rows % len(whole)] * np.c_[is_real],
                unbiased_cams=self.teacher.cams[taken] if self.teacher else None,
                soft_labels=None if self.soft_labels is None else self.soft_labels[taken],
                scaled_levels=None if levels is None else levels[taken].astype(np.float32),
                clean_features=next(clean) if clean else None,
            )


@dataclasses.dataclass(frozen=True)
class InTurns:
    """Two sets that each give about half of the batches, in an epoch of twice the first's."""

    first: Examples
    second: Examples

    @property
    def clean(self) -> FeatureSource | None:
        return self.first.clean or self.second.clean

    def __len__(self) -> int:
        return 2 * len(self.first)

    def batches(self, epoch: int, positions: list[np.ndarray]) -> Iterator[Batch]:
        # The turn hangs on the batch alone, so that a resumed epoch takes the same ones.
        turns = [int(batch[0]) % 2 for batch in positions]
        streams = [
            each.batches(
                epoch, [x % len(each) for x, own in zip(positions, turns, strict=True) if own == turn]
            )
            for turn, each in enumerate((self.first, self.second))
        ]
        return (next(streams[turn]) for turn in turns)


def cam_weights(labels: np.ndarray) -> np.ndarray:
    """The weights of a mean over each photo's labels, and then over the photos that have any."""
    counts = (labels >= 0).sum(axis=1, keepdims=True)
    return ((labels >= 0) / np.maximum(counts * np.count_nonzero(counts), 1)).astype(np.float32)
