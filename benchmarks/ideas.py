"""The baselines of the ablation, and the ideas that the deep recipe goes without, for `tuning.py`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.data.features import FeatureSource
from dcam.models.network import wrong_classes
from dcam.training.losses import cam_loss
from dcam.training.settings import DeepSettings, setting
from dcam.training.trainer import Supervised, Trainer
from dcam.training.variants import Job, Variant

_TEMPERATURE = 3


@dataclasses.dataclass(frozen=True)
class Ideas(DeepSettings):
    attention_weight: float = setting(0.0, "Attention transfer (Zagoruyko and Komodakis 2017).")
    correlation_weight: float = setting(0.0, "The weight of 1 - PCC.")
    other_weight: float = setting(0.0, "The weight of the CAM loss of a wrong class.")
    distil_weight: float = setting(0.0, "The weight of matching the teacher's probabilities.")
    adam: bool = setting(False, "Adam for the kernels too.")
    last_only: bool = setting(False, "Match only the last block's features.")
    flips: bool = setting(False, "Mirror half of the photos, and their targets.")
    crop: float = setting(0.0, "Cut up to this share off each side of photo and targets.")


def _attention_error(*pair: tf.Tensor) -> tf.Tensor:
    ours, theirs = (tf.math.l2_normalize(tf.reduce_mean(tf.square(x), 3), (1, 2)) for x in pair)
    return tf.reduce_mean(tf.reduce_sum(tf.square(ours - theirs), (1, 2)))


class Experimenter(Trainer):
    settings: Ideas

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.settings.adam:
            self._optimizer = keras.optimizers.Adam()
            self._optimizer.build(self._trained(with_level=True))
        if self.settings.last_only:
            self._ends = self._ends[-1:]

    def weights(self, variant: Variant) -> dict[str, float]:
        terms = ("attention", "correlation", "other", "distil")
        return super().weights(variant) | {term: getattr(self.settings, f"{term}_weight") for term in terms}

    def terms(self, blocks: list[tf.Tensor], batch: dict[str, Any], training: bool) -> dict[str, tf.Tensor]:
        terms, network, activations = super().terms(blocks, batch, training), self._network, blocks[-1]
        if "blocks" in batch:
            if self.settings.attention_weight:
                terms["attention"] = tf.reduce_mean(list(map(_attention_error, blocks, batch["blocks"])))
            logits, cams, _ = network.answer(activations, batch["labels"], False)
            ours, theirs = (
                tf.math.l2_normalize(maps - tf.reduce_mean(maps, (2, 3), True), (2, 3), epsilon=1e-4)
                for maps in (cams, batch["cams"])
            )
            terms["correlation"] = 1 - tf.reduce_mean(tf.reduce_sum(ours * theirs, (2, 3)))
            wrong = network.answer(activations, batch["wrong"], False)[1]
            terms["other"] = cam_loss(wrong, batch["wrong_cams"], batch["portions"][:, None])
            soft = tf.nn.softmax(tf.math.log(batch["probabilities"] + 1e-20) / _TEMPERATURE)
            divergence = keras.losses.kl_divergence(soft, tf.nn.softmax(logits / _TEMPERATURE))
            terms["distil"] = _TEMPERATURE**2 * tf.reduce_mean(divergence)
        return terms

    def batches(
        self, job: Job, data: Supervised, source: FeatureSource, batches: list[np.ndarray], *, training: bool
    ) -> Iterator[dict[str, Any]]:
        assert data.teacher
        more = {
            "wrong": wrong_classes(source.view.photos.labels, self._network.class_count),
            "wrong_cams": np.asarray(data.teacher.wrong_cams),
            "probabilities": data.teacher.probabilities,
        }
        plain = super().batches(job, data, source, batches, training=training)
        for positions, batch in zip(batches, plain, strict=True):
            batch |= {name: array[positions] for name, array in more.items()}
            if training and (self.settings.flips or self.settings.crop):
                batch = self._augmented(batch)
            yield batch

    def _augmented(self, batch: dict[str, Any]) -> dict[str, Any]:
        count = len(batch["labels"])
        rng = np.random.default_rng([int(self._optimizer.iterations), 1])
        boxes = np.abs([0, 0, 1, 1] - rng.uniform(0, self.settings.crop, (count, 4)))
        if self.settings.flips:
            mirrored = rng.random(count) < 0.5
            boxes[mirrored] = boxes[mirrored][:, [0, 3, 2, 1]]

        def cut(maps: Any) -> tf.Tensor:
            # Our boxes run between the picture's edges, crop_and_resize's between the outer cells' centres.
            side, (first, last) = maps.shape[1], np.split(boxes, 2, axis=1)
            inset = (last - first) / 2
            centres = (np.hstack([first * side + inset, last * side - inset]) - 0.5) / (side - 1)
            return tf.image.crop_and_resize(maps, centres.clip(0, 1), np.arange(count), maps.shape[1:3])

        changed = {name: cut(batch[name]) for name in ("features", "clean") if name in batch}
        for name in {"cams", "wrong_cams"} & batch.keys():
            maps = cut(batch[name][:, 0, ..., None])[:, None, ..., 0]
            changed[name] = tf.math.divide_no_nan(maps, tf.reduce_max(maps, (2, 3), keepdims=True))
        return batch | changed
