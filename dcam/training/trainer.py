"""The one training loop."""

import collections
import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam import progress
from dcam.data.features import FeatureSource, in_batches
from dcam.errors import DcamError
from dcam.evaluation.predictions import Predictions
from dcam.models.copying import copy_graph, copy_weights
from dcam.models.deepening import block_ends
from dcam.models.fusion import folded
from dcam.models.graph import Graph
from dcam.models.network import Network, Weights, assign
from dcam.storage import read_arrays, write_arrays
from dcam.training.feature_matching import outputs_at
from dcam.training.losses import loss_terms, term_weights
from dcam.training.muon import Muon
from dcam.training.settings import DeepSettings, Settings
from dcam.training.tasks import Task
from dcam.training.variants import VARIANTS, Job, Variant

_WARM_UP = 0.1  # The share of steps over which a decayed learning rate first rises.
# Without the teacher's features to hold them, deep layers do best at this share of the learning rate.
_UNANCHORED = 0.3


@dataclasses.dataclass(frozen=True)
class Supervised:
    """Photos to train or validate on, and what the teacher made of the clean ones."""

    source: Callable[[int], FeatureSource]
    """Their features in an epoch."""
    teacher: Predictions | None = None
    clean: FeatureSource | None = None
    """The clean photos' features, for the teacher's blocks to run on."""


@dataclasses.dataclass
class Outcome:
    history: list[dict[str, float]]
    """The loss terms of each finished epoch."""
    kept: dict[str, Weights]
    """Each variant's best weights so far."""


class Trainer:
    """Trains every model of a run in one network's variables, so that no model traces a new graph."""

    def __init__(self, network: Network, task: Task, settings: Settings) -> None:
        self._network, self._task, self.settings = network, task, settings
        self._is_deep = isinstance(settings, DeepSettings)
        self._optimizer = (Muon if self._is_deep else keras.optimizers.Adam)(settings.learning_rate)
        self._optimizer.build(self._trained(with_level=True))
        self._step = tf.function(self._take_step, autograph=False)
        self._terms = list(self.weights(VARIANTS["debiased_mb_mt"]))
        self._tail = Graph.of(network.tail)
        self._ends = block_ends(self._tail) if self._is_deep else [self._tail.output]

    @functools.cached_property
    def _teacher(self) -> Graph:
        """A second tail, which keeps the starting weights. Its blocks' outputs are too large to cache."""
        return copy_graph(self._tail)

    def weights(self, variant: Variant) -> dict[str, float]:
        return term_weights(variant, self.settings)

    def terms(self, blocks: list[tf.Tensor], batch: dict[str, Any], training: bool) -> dict[str, tf.Tensor]:
        return loss_terms(self._network, self._task, blocks, batch, training)

    def _trained(self, with_level: bool) -> list[keras.Variable]:
        also = ("gamma", "beta") if self._is_deep else ()
        return [v for v in self._network.variables(with_level) if v.trainable or v.name in also]

    def fit(
        self, job: Job, train: Supervised, validation: Supervised, seed: int, checkpoint: Path, title: str
    ) -> Outcome:
        """Trains on from the network's present weights, or from `checkpoint` if that exists."""
        network, settings, count = self._network, self.settings, len(train.source(0).view.photos)
        assign(self._optimizer.variables, [tf.zeros(v.shape, v.dtype) for v in self._optimizer.variables])
        if train.clean:
            copy_weights(self._tail, self._teacher)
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
                row = {f"{part}_{t}": x for part in losses for t, x in losses[part].items()}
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
        settings, best, lowest = self.settings, 0, math.inf
        weights = self.weights(variant)
        for epoch, row in enumerate(history):
            if epoch - best > settings.patience:
                break
            loss = sum(weight * row.get(f"validation_{term}", 0) for term, weight in weights.items())
            if loss < lowest:
                best, lowest = epoch, loss
        return best

    def _has_stopped(self, variant: Variant, history: list[dict[str, float]]) -> bool:
        settings = self.settings
        return len(history) >= min(settings.epochs, self.best_epoch(variant, history) + settings.patience + 1)

    def _run_epoch(
        self, job: Job, data: Supervised, order: np.ndarray | None = None, epoch: int = 0, bar: Any = None
    ) -> dict[str, float]:
        """The mean of each loss term. With an `order`, it trains."""
        source, settings, training = data.source(epoch), self.settings, order is not None
        count = len(source.view.photos)
        batches = in_batches(np.arange(count) if order is None else order, settings.batch_size)
        # A single-task CAM term has no gradient, so such a job steps as its fine-tuned control does.
        weights = self.weights(job.variants[0])
        if not job.trains_cam:
            weights = {term: weights[term] for term in ("label", "level")}
        pace = _UNANCHORED if self._is_deep and not data.clean else 1
        totals: dict[str, Any] = collections.defaultdict(float)
        for number, batch in enumerate(self.batches(job, data, source, batches, training=training)):
            rate = pace * self._rate((epoch + (number + 0.5) / len(batches)) / settings.epochs)
            for term, loss in self._compiled(batch, weights, rate, training).items():
                totals[term] += loss * len(batches[number])
            if training:
                bar.update(len(batches[number]))
        return {
            term: float(total) / count for term, total in totals.items() if data.teacher or term == "label"
        }

    def batches(
        self, job: Job, data: Supervised, source: FeatureSource, batches: list[np.ndarray], *, training: bool
    ) -> Iterator[dict[str, Any]]:
        labels, (low, high) = source.view.photos.labels, self._network.span
        arrays = {"labels": labels, "photo_weights": self._task.photo_weights(labels)}
        no_cams = np.broadcast_to(np.float32(0), (*labels.shape, *self._network.cam_size))
        arrays["cams"] = data.teacher.cams if data.teacher else no_cams
        if job.predicts_level:
            shares = (source.view.levels - low) / np.subtract(high, low)
            arrays["shares"] = shares.reshape(len(labels), -1).astype(np.float32)
        streams = {"features": source.features(batches)}
        if data.clean:
            streams["clean"] = data.clean.features(batches)
        for batch in batches:
            yield {name: array[batch] for name, array in arrays.items()} | {
                name: next(stream) for name, stream in streams.items()
            }

    def _rate(self, done: float) -> float:
        shape = min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        return self.settings.learning_rate * (shape if self.settings.cosine_decay else 1)

    def _compiled(
        self, batch: dict[str, Any], weights: dict[str, float], rate: float, training: bool
    ) -> dict[str, tf.Tensor]:
        """Takes a step. One trace serves all batch sizes and weights, and so nearly all models."""
        specs = {name: tf.TensorSpec((None, *x.shape[1:]), x.dtype) for name, x in batch.items()}
        scalars = {term: tf.constant(weights.get(term, 0), tf.float32) for term in self._terms}
        step = self._step.get_concrete_function(specs, scalars, tf.TensorSpec(()), training)
        return step(tf.nest.map_structure(tf.convert_to_tensor, batch), scalars, tf.constant(rate), training)

    def _take_step(
        self, batch: dict[str, tf.Tensor], weights: dict[str, tf.Tensor], rate: tf.Tensor, training: bool
    ) -> dict[str, tf.Tensor]:
        variables = self._trained("shares" in batch)
        if "clean" in batch:
            batch = batch | {"blocks": outputs_at(folded(self._teacher), self._ends, batch["clean"])}
        with tf.GradientTape() as tape:
            tape.watch([variable.value for variable in variables])
            terms = self.terms(outputs_at(folded(self._tail), self._ends, batch["features"]), batch, training)
            terms = {term: loss for term, loss in terms.items() if term in weights}
            loss = tf.add_n([weights[term] * terms[term] for term in terms])
        if training:
            self._optimizer.learning_rate.assign(rate)
            self._optimizer.apply(tape.gradient(loss, variables), variables)
        return terms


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
