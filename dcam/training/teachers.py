"""Where the Unbiased-CAMs come from, and which weights the variants start from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import cv2
import numpy as np

from dcam.data.dataset import Dataset
from dcam.evaluation.predictor import Predictor
from dcam.features.live import in_batches
from dcam.features.sources import FeatureSources
from dcam.models.network import Network, Weights
from dcam.models.predictions import Predictions
from dcam.settings import TeacherSettings
from dcam.tasks import truth_table
from dcam.training.linear_probe import fit_head
from dcam.training.loop import Trainer
from dcam.training.recipe import Recipe, Student
from dcam.training.variants import NEW_HEAD, TEACHER, VARIANTS, Job

Train = Callable[[Trainer, Job], dict[str, Weights]]
"""Trains a job, and returns the weights that each of its variants keeps."""
_PHOTOS_TO_STANDARDISE = 1000


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A model that the user gave, which teaches as it is. Other teachers override what differs."""

    description: str = "the given model"
    is_a_model: bool = True
    """Whether there is a teacher apart from the student, to be tested as `regular` and saved beside it."""

    def jobs(self, network: Network, recipe: Recipe) -> list[Job]:
        """What `prepare` has to train before the variants of `recipe` can start."""
        return []

    def prepare(self, trainer: Trainer, recipe: Recipe, seed: int, train: Train) -> None:
        """Gives the trainer's network the weights that the variants of `recipe` start from."""

    def targets(self, predict: Predictor, split: str) -> Predictions:
        """The teacher's outputs on a split's clean photos. The network must hold the teacher's weights."""
        return predict(predict.features.source(split, 0.0), False, f"Unbiased-CAMs, {split}")


@dataclasses.dataclass(frozen=True)
class TrainedTeacher(Teacher):
    """A backbone gets a new head, and is trained on the clean photos by the paper's recipe."""

    description: str = "trained on the clean photos"
    _probe_level: ClassVar[float | None] = 0.0

    def jobs(self, network: Network, recipe: Recipe) -> list[Job]:
        return [Job((each,), 0.0) for each in ((NEW_HEAD, TEACHER) if network.pretrains_head else (TEACHER,))]

    def prepare(self, trainer: Trainer, recipe: Recipe, seed: int, train: Train) -> None:
        network, settings = trainer.network, trainer.recipe.settings
        assert isinstance(settings, TeacherSettings)
        network.reset_classifier(seed)
        if settings.linear_probe and not network.pretrains_head:
            source = trainer.features.source("train", self._probe_level, seed)
            with trainer.features.timing("training"):
                fit_head(network, trainer.task, source)
        for job in self.jobs(network, recipe):
            own = _head_trainer(trainer, settings) if job.variant is NEW_HEAD else trainer
            own.network.set_weights(train(own, job)[job.variant.name])


@dataclasses.dataclass(frozen=True)
class StoredTeacher(TrainedTeacher):
    """A privacy bundle holds the teacher's maps, but neither the teacher nor a clean photo.

    The student's new head therefore starts from the biased photos.
    """

    description: str = "stored in the bundle"
    is_a_model: bool = False
    cam_size: Sequence[int] = ()
    """The grid of the stored maps. The student's may differ."""
    _probe_level = None

    def jobs(self, network: Network, recipe: Recipe) -> list[Job]:
        return [Job((VARIANTS["finetuned_mb_st"],), None)] if recipe.is_deep else []

    def targets(self, predict: Predictor, split: str) -> Predictions:
        photos, network = predict.features.splits[split], predict.network
        cams = np.zeros((*photos.labels.shape, *network.cam_size), np.float32)
        for position in range(len(photos)):
            if (stored := photos[position].cams) is not None:
                for slot, cam in enumerate(stored.reshape(-1, *self.cam_size)):
                    cam = cv2.resize(cam, network.cam_size[::-1], interpolation=cv2.INTER_AREA)
                    cams[position, slot] = cam / (cam.max() or 1)
        return Predictions(truth_table(photos.labels, network.class_count).astype(np.float32), cams)


def teacher_for(dataset: Dataset, is_trained: bool) -> Teacher:
    if dataset.bundle:
        return StoredTeacher(cam_size=dataset.bundle["cam_size"])
    return Teacher() if is_trained else TrainedTeacher()


def _head_trainer(trainer: Trainer, settings: TeacherSettings) -> Trainer:
    """A trainer for the new head alone, on the pooled output of the frozen CNN."""
    head, splits = trainer.network.head_alone(), trainer.features.splits
    settings = settings.for_decoder(len(splits["train"]))
    features = FeatureSources(head.trunk, splits, trainer.features.bias, settings, trainer.features.timing)
    sample = np.random.default_rng(0).permutation(len(splits["train"]))[:_PHOTOS_TO_STANDARDISE]
    batches = features.source("train", 0.0).features(in_batches(sample, settings.batch_size))
    head.adapt(np.concatenate(list(batches)))
    return Trainer(Student(head, head), trainer.task, type(trainer.recipe)(settings), features)
