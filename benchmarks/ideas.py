"""The baselines of the ablation, and the ideas that the deep recipe goes without, for `tuning.py`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.training.settings import DeepSettings, setting
from dcam.training.trainer import Trainer
from dcam.training.variants import Variant


@dataclasses.dataclass(frozen=True)
class Ideas(DeepSettings):
    attention_weight: float = setting(0.0, "Attention transfer (Zagoruyko and Komodakis 2017).")
    flips: bool = setting(False, "Mirror half of the photos, and their targets.")
    crop: float = setting(0.0, "Cut up to this share off each side of photo and targets.")


class Experimenter(Trainer):
    settings: Ideas

    def weights(self, variant: Variant) -> dict[str, float]:
        return super().weights(variant) | {"attention": self.settings.attention_weight}

    def terms(self, activations: tf.Tensor, batch: dict[str, Any], training: bool) -> dict[str, tf.Tensor]:
        if training and (self.settings.flips or self.settings.crop):
            assert self.settings.retrained_share == 1
        terms = super().terms(activations, batch, training)
        if "activations" in batch:
            ours, theirs = (
                tf.math.l2_normalize(tf.reduce_mean(tf.square(x), 3), (1, 2))
                for x in (activations, batch["activations"])
            )
            terms["attention"] = tf.reduce_mean(tf.reduce_sum(tf.square(ours - theirs), (1, 2)))
        return terms

    def batches(self, *arguments: Any, training: bool) -> Iterator[dict[str, Any]]:
        for batch in super().batches(*arguments, training=training):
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
            # The boxes run between the picture's edges, and crop_and_resize's between the outer cells' centres.
            side, (first, last) = maps.shape[1], np.split(boxes, 2, axis=1)
            inset = (last - first) / 2
            centres = (np.hstack([first * side + inset, last * side - inset]) - 0.5) / (side - 1)
            return tf.image.crop_and_resize(maps, centres.clip(0, 1), np.arange(count), maps.shape[1:3])

        changed = {name: cut(batch[name]) for name in ("features", "activations") if name in batch}
        for name in {"cams", "wrong_cams"} & batch.keys():
            maps = cut(batch[name][:, 0, ..., None])[:, None, ..., 0]
            changed[name] = tf.math.divide_no_nan(maps, tf.reduce_max(maps, (2, 3), keepdims=True))
        return batch | changed
