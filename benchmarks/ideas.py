"""The baselines of the ablation, and the ideas that retraining the layers goes without, for `tuning.py`."""

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.models.graph import Graph, Value
from dcam.models.network import Network, wrong_classes
from dcam.settings import DeepSettings, setting
from dcam.tasks import Task
from dcam.training.batches import Examples
from dcam.training.loop import Targets, Trainer
from dcam.training.method import Batch, Outputs, Term, cam_loss
from dcam.training.recipes import DeepRecipe
from dcam.training.variants import Job

WiderBatch = collections.namedtuple("WiderBatch", [*Batch._fields, "wrong", "wrong_cams", "probabilities"])
_TEMPERATURE = 3


@dataclasses.dataclass(frozen=True)
class Ideas(DeepSettings):
    attention_weight: float = setting(0.0, "Attention transfer (Zagoruyko and Komodakis 2017).")
    other_weight: float = setting(0.0, "The weight of the CAM loss of a wrong class.")
    distil_weight: float = setting(0.0, "The weight of matching the teacher's probabilities.")
    adam: bool = setting(False, "Adam for the kernels too.")
    last_only: bool = setting(False, "Match only the last block's features.")
    flips: bool = setting(False, "Mirror half of the photos, and their targets.")
    crop: float = setting(0.0, "Cut up to this share off each side of photo and targets.")


def _attention_error(*pair: tf.Tensor) -> tf.Tensor:
    ours, theirs = (tf.math.l2_normalize(tf.reduce_mean(tf.square(x), 3), (1, 2)) for x in pair)
    return tf.reduce_mean(tf.reduce_sum(tf.square(ours - theirs), (1, 2)))


def attention_loss(batch: WiderBatch, outputs: Outputs, task: Task) -> tf.Tensor | None:
    pairs = outputs.teacher_blocks and list(map(_attention_error, outputs.blocks, outputs.teacher_blocks))
    return pairs and tf.reduce_mean(pairs)


def other_loss(network: Network, batch: WiderBatch, outputs: Outputs, task: Task) -> tf.Tensor:
    cams = network.logits_and_cams(outputs.blocks[-1], batch.wrong)[1]
    return cam_loss(batch._replace(unbiased_cams=batch.wrong_cams), outputs._replace(cams=cams), task)


def distil_loss(batch: WiderBatch, outputs: Outputs, task: Task) -> tf.Tensor:
    soft = tf.nn.softmax(tf.math.log(batch.probabilities + 1e-20) / _TEMPERATURE)
    divergence = keras.losses.kl_divergence(soft, tf.nn.softmax(outputs.logits / _TEMPERATURE))
    return _TEMPERATURE**2 * tf.reduce_mean(divergence)


@dataclasses.dataclass(frozen=True)
class IdeasRecipe(DeepRecipe):
    """The deep recipe, with each idea that its settings turn on."""

    settings: Ideas
    network: Network

    def optimizer(self, network: Network) -> keras.Optimizer:
        return keras.optimizers.Adam() if self.settings.adam else super().optimizer(network)

    def blocks(self, tail: Graph) -> list[Value]:
        return super().blocks(tail)[-1 if self.settings.last_only else 0 :]

    def terms(self) -> dict[str, Term]:
        losses = {
            "attention": attention_loss,
            "other": functools.partial(other_loss, self.network),
            "distil": distil_loss,
        }
        used = (name for name in losses if getattr(self.settings, f"{name}_weight"))
        return super().terms() | {name: Term(losses[name], f"{name}_weight", debiases=True) for name in used}


class IdeasTrainer(Trainer):
    """Its batches hold the further targets, and the training batches may be augmented."""

    def examples(self, job: Job, split: str, seed: int, targets: Targets | None) -> Examples:
        settings = self.recipe.settings
        augments = split == "train" and (settings.flips or settings.crop)
        return WiderExamples(
            **vars(super().examples(job, split, seed, targets)), trainer=self, augments=augments
        )


@dataclasses.dataclass(frozen=True)
class WiderExamples(Examples):
    trainer: Trainer
    augments: bool

    def batches(self, epoch: int, positions: list[np.ndarray]) -> Iterator[WiderBatch]:
        wrong = wrong_classes(self.biased(epoch).view.photos.labels, self.trainer.network.class_count)
        more = (wrong, self.teacher.wrong_cams, self.teacher.probabilities)
        for rows, plain in zip(positions, super().batches(epoch, positions), strict=True):
            batch = WiderBatch(*plain, *(array[rows] for array in more))
            yield self._augmented(batch) if self.augments else batch

    def _augmented(self, batch: WiderBatch) -> WiderBatch:
        count, settings = len(batch.labels), self.trainer.recipe.settings
        rng = np.random.default_rng([int(self.trainer.step.optimizer.iterations), 1])
        boxes = np.abs([0, 0, 1, 1] - rng.uniform(0, settings.crop, (count, 4)))
        if settings.flips:
            mirrored = rng.random(count) < 0.5
            boxes[mirrored] = boxes[mirrored][:, [0, 3, 2, 1]]

        def cut(maps: Any) -> tf.Tensor:
            # Our boxes run between the picture's edges, crop_and_resize's between the outer cells' centres.
            side, (first, last) = maps.shape[1], np.split(boxes, 2, axis=1)
            inset = (last - first) / 2
            centres = (np.hstack([first * side + inset, last * side - inset]) - 0.5) / (side - 1)
            return tf.image.crop_and_resize(maps, centres.clip(0, 1), np.arange(count), maps.shape[1:3])

        photos = {name: getattr(batch, name) for name in ("features", "clean_features")}
        changed = {name: cut(each) for name, each in photos.items() if each is not None}
        for name in ("unbiased_cams", "wrong_cams"):
            maps = cut(getattr(batch, name)[:, 0, ..., None])[:, None, ..., 0]
            changed[name] = tf.math.divide_no_nan(maps, tf.reduce_max(maps, (2, 3), keepdims=True))
        return batch._replace(**changed)
