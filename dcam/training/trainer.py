"""The one training loop."""

import dataclasses
import functools
import json
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam import progress
from dcam.data.features import FeatureSource, in_batches
from dcam.errors import DcamError
from dcam.models.network import Network, Weights, assign
from dcam.storage import read_arrays, write_arrays
from dcam.training.settings import Settings
from dcam.training.tasks import Task
from dcam.training.variants import Job, Variant

_WARM_UP = 0.1  # The share of steps over which a decayed learning rate first rises.
TERMS = ("label", "cam", "level")


@dataclasses.dataclass(frozen=True)
class Supervised:
    """Features, and the Unbiased-CAMs that go with them. The teacher has none."""

    source: FeatureSource
    cams: np.ndarray | None


@dataclasses.dataclass
class Outcome:
    history: list[dict[str, float]]
    """The loss terms of each finished epoch."""
    kept: dict[str, Weights]
    """Each variant's best weights so far."""


class Trainer:
    """Trains every model of a run in one network's variables, so that no model traces a new graph."""

    def __init__(self, network: Network, task: Task, settings: Settings) -> None:
        self._network, self._task, self._settings = network, task, settings
        self._optimizer = keras.optimizers.Adam(settings.learning_rate)
        self._optimizer.build(self._trained(with_level=True))
        self._compiled = functools.cache(self._compile)

    def _trained(self, with_level: bool) -> list[keras.Variable]:
        return [variable for variable in self._network.variables(with_level) if variable.trainable]

    def fit(
        self, job: Job, train: Supervised, validation: Supervised, seed: int, checkpoint: Path, title: str
    ) -> Outcome:
        """Trains on from the network's present weights, or from `checkpoint` if that exists."""
        network, settings, count = self._network, self._settings, len(train.source.view.photos)
        assign(self._optimizer.variables, [tf.zeros(v.shape, v.dtype) for v in self._optimizer.variables])
        state = [*network.variables(), *self._optimizer.variables]
        if job.predicts_level and network.level_head:
            network.reset_level_head(seed)
            state += network.level_head.variables  # With the dropout's random state.
        outcome = _restore(checkpoint, state) if checkpoint.exists() else Outcome([], {})

        with progress.bar(title, settings.epochs * count, len(outcome.history) * count) as bar:
            while searching := [v for v in job.variants if not self._has_stopped(v, outcome.history)]:
                epoch = len(outcome.history)
                # The order depends on nothing but seed and epoch: all variants see the same batches.
                order = np.random.default_rng([seed, epoch]).permutation(count)
                losses = {
                    "train": self._run_epoch(job, train, order, epoch, bar),
                    "validation": self._run_epoch(job, validation),
                }
                row = {f"{part}_{t}": x for part in losses for t, x in zip(TERMS, losses[part], strict=True)}
                if not np.isfinite(list(row.values())).all():
                    raise DcamError(f"{job.name} diverged in epoch {epoch + 1}; try a lower --learning_rate")
                outcome.history.append(row)
                for variant in searching:
                    if self.best_epoch(variant, outcome.history) == epoch:
                        outcome.kept[variant.name] = network.get_weights(job.predicts_level)
                _save(checkpoint, state, outcome)
        return outcome

    def best_epoch(self, variant: Variant, history: list[dict[str, float]]) -> int:
        """Where the variant's own validation loss was lowest, up to where its patience ran out."""
        settings, best, lowest = self._settings, 0, math.inf
        for epoch, row in enumerate(history):
            if epoch - best > settings.patience:
                break
            loss = row["validation_label"] + settings.level_weight * row["validation_level"]
            loss += settings.cam_weight * row["validation_cam"] * variant.scores_cam
            if loss < lowest:
                best, lowest = epoch, loss
        return best

    def _has_stopped(self, variant: Variant, history: list[dict[str, float]]) -> bool:
        settings = self._settings
        return len(history) >= min(settings.epochs, self.best_epoch(variant, history) + settings.patience + 1)

    def _run_epoch(
        self, job: Job, data: Supervised, order: np.ndarray | None = None, epoch: int = 0, bar: Any = None
    ) -> list[float]:
        """The mean of each loss term. With an `order`, it trains."""
        view, settings, training = data.source.view, self._settings, order is not None
        labels, (low, high) = view.photos.labels, self._network.span
        photo_weights = self._task.photo_weights(labels)
        shares = ((view.levels - low) / (high - low)).astype(np.float32)
        term_weights = np.array([1, settings.cam_weight * job.trains_cam, settings.level_weight], np.float32)
        batches = in_batches(np.arange(len(labels)) if order is None else order, settings.batch_size)
        step, total = self._compiled(labels.shape[1], job.predicts_level, training), tf.zeros(len(TERMS))
        for number, (batch, features) in enumerate(zip(batches, data.source.features(batches), strict=True)):
            if data.cams is None:
                cams = np.zeros((len(batch), labels.shape[1], *self._network.cam_size), np.float32)
            else:
                cams = data.cams[batch]
            rate = self._rate((epoch + (number + 0.5) / len(batches)) / settings.epochs)
            terms = step(
                features, labels[batch], photo_weights[batch], cams, shares[batch], term_weights, rate
            )
            total += terms * len(batch)
            if training:
                bar.update(len(batch))
        means = total.numpy() / len(labels) * [1, data.cams is not None, 1]
        return means.tolist()

    def _rate(self, done: float) -> float:
        shape = min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        return self._settings.learning_rate * (shape if self._settings.cosine_decay else 1)

    def _compile(self, slots: int, with_level: bool, training: bool) -> Any:
        network, variables = self._network, self._trained(with_level)

        def step(
            features: tf.Tensor,
            labels: tf.Tensor,
            photo_weights: tf.Tensor,
            target_cams: tf.Tensor,
            target_shares: tf.Tensor,
            term_weights: tf.Tensor,
            rate: tf.Tensor,
        ) -> tf.Tensor:
            with tf.GradientTape() as tape:
                logits, cams, shares = network.forward(features, labels, with_level, training)
                truth = tf.reduce_sum(tf.one_hot(labels, network.class_count), axis=1)
                label_loss = tf.reduce_mean(self._task.losses(logits, truth) * photo_weights)
                level_loss = 0.0 if shares is None else tf.reduce_mean(tf.square(shares - target_shares))
                terms = tf.stack([label_loss, cam_loss(cams, target_cams, labels), level_loss])
                loss = tf.reduce_sum(terms * term_weights)
            if training:
                self._optimizer.learning_rate.assign(rate)
                self._optimizer.apply(tape.gradient(loss, variables, unconnected_gradients="zero"), variables)
            return terms

        signature = [
            tf.TensorSpec(network.tail.input.shape),
            tf.TensorSpec((None, slots), tf.int32),
            tf.TensorSpec((None,)),
            tf.TensorSpec((None, slots, *network.cam_size)),
            tf.TensorSpec((None,)),
            tf.TensorSpec((len(TERMS),)),
            tf.TensorSpec(()),
        ]
        return tf.function(step, input_signature=signature, autograph=False)


def cam_loss(cams: tf.Tensor, targets: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The squared error, averaged over cells, then each photo's labels, then the photos that have any."""
    present = tf.cast(labels >= 0, cams.dtype)
    errors = tf.reduce_mean(tf.square(cams - targets), axis=(2, 3)) * present
    counts = tf.reduce_sum(present, axis=1)
    per_photo = tf.math.divide_no_nan(tf.reduce_sum(errors, axis=1), counts)
    return tf.math.divide_no_nan(tf.reduce_sum(per_photo), tf.reduce_sum(tf.sign(counts)))


def _save(path: Path, state: list[keras.Variable], outcome: Outcome) -> None:
    groups = {"state": [variable.numpy() for variable in state], **outcome.kept}
    arrays = {f"{name}/{i}": array for name, group in groups.items() for i, array in enumerate(group)}
    write_arrays(path, {"history": json.dumps(outcome.history), **arrays})


def _restore(path: Path, state: list[keras.Variable]) -> Outcome:
    arrays = read_arrays(path)
    history = json.loads(arrays.pop("history").item())
    groups: dict[str, Weights] = {}
    for key, array in arrays.items():
        groups.setdefault(key.partition("/")[0], []).append(array)
    assign(state, groups.pop("state"))
    return Outcome(history, groups)
