"""The one training loop."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dcam import cluster, progress, stopping
from dcam.data.features import FeatureSource, in_batches
from dcam.errors import DcamError
from dcam.evaluation.predictions import Predictions
from dcam.models.copying import copy_weights
from dcam.models.network import assign
from dcam.parallel import behind
from dcam.storage import write_arrays
from dcam.training import checkpoints, curves
from dcam.training.checkpoints import Outcome
from dcam.training.losses import map_portions
from dcam.training.settings import Settings
from dcam.training.stepper import Stepper
from dcam.training.variants import TEACHER, Job, Variant

# Without the teacher's features to hold them, deep layers do best at this share of the learning rate.
_UNANCHORED = 0.3
# In float16 the loss is scaled up, by half as much after an overflow, and twice as much every so many steps.
_FIRST_SCALE, _SCALE_STEPS = 2.0**12, 1000


@dataclasses.dataclass(frozen=True)
class Supervised:
    """Photos to train or validate on, and what the teacher made of the clean ones."""

    source: Callable[[int], FeatureSource]
    """Their features in an epoch."""
    teacher: Predictions | None = None
    clean: FeatureSource | None = None
    """The clean photos' features, for the teacher's blocks to run on."""


class Trainer(Stepper):
    def fit(
        self,
        job: Job,
        train: Supervised,
        validation: Supervised,
        seed: int,
        checkpoint: Path,
        title: str,
        events: Path | None = None,
    ) -> Outcome:
        """Trains on from the network's present weights, or from `checkpoint` if that exists.

        `events` is a folder for TensorBoard.
        """
        network, count = self._network, len(train.source(0).view.photos)
        settings = self._settings_of(job.variants[0])
        assign(self._optimizer.variables, [tf.zeros(v.shape, v.dtype) for v in self._optimizer.variables])
        if train.clean:
            copy_weights(self._tail, self._teacher)
        state = [*network.variables(), *self._optimizer.variables]
        if job.predicts_level and network.level_head:
            network.reset_level_head(seed)
            state += network.level_head.variables  # With the dropout's random state.
        outcome = Outcome(loss_scale=_FIRST_SCALE if self._is_scaled else 1.0)
        if cluster.exists(checkpoint):
            outcome = checkpoints.restore(checkpoint, state)
            progress.log.info("%s: resuming in epoch %d", title, len(outcome.history) + 1)

        def record(arrays: dict[str, Any], epoch: int, row: dict[str, float], line: str) -> None:
            if events:
                curves.write_epoch(events, epoch, row)
            write_arrays(checkpoint, arrays)
            progress.line(line)  # Last, so that an epoch in the log is one that a kill cannot lose.

        bar = progress.bar(title, settings.epochs * count, len(outcome.history) * count)
        with bar, stopping.deferred() as stop, behind() as start:
            while searching := [v for v in job.variants if not self._has_stopped(v, outcome.history)]:
                epoch = len(outcome.history)
                # The order depends on nothing but seed and epoch: all variants see the same batches.
                order = np.random.default_rng([seed, epoch]).permutation(count)
                checked = Outcome()
                if self._run_epoch(job, train, outcome, stop, order, bar) or self._run_epoch(
                    job, validation, checked, stop
                ):
                    if cluster.is_chief():
                        start(write_arrays, checkpoint, checkpoints.snapshot(state, outcome))
                    raise stopping.Terminated
                row = {f"train_{term}": total for term, total in outcome.totals.items()}
                row |= {f"validation_{term}": total for term, total in checked.totals.items()}
                if not np.isfinite(list(row.values())).all():
                    raise DcamError(f"{job.name} diverged in epoch {epoch + 1}; try a lower --learning_rate")
                outcome.history.append(row)
                outcome.steps, outcome.totals = 0, {}
                for variant in searching:
                    if self.best_epoch(variant, outcome.history) == epoch:
                        outcome.kept[variant.name] = network.get_weights(job.predicts_level)
                if cluster.is_chief():
                    losses = ", ".join(f"{term} {loss:.4g}" for term, loss in checked.totals.items())
                    line = f"{title}: epoch {epoch + 1}, validation loss: {losses}"
                    start(record, checkpoints.snapshot(state, outcome), epoch + 1, row, line)
        return outcome

    def _settings_of(self, variant: Variant) -> Settings:
        return self.settings.for_teacher() if variant is TEACHER else self.settings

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
        settings = self._settings_of(variant)
        return len(history) >= min(settings.epochs, self.best_epoch(variant, history) + settings.patience + 1)

    def _run_epoch(
        self,
        job: Job,
        data: Supervised,
        state: Outcome,
        stop: threading.Event,
        order: np.ndarray | None = None,
        bar: Any = None,
    ) -> bool:
        """Adds the mean of each loss term to `state`. With an `order`, it trains. True if it was stopped."""
        epoch, settings, training = len(state.history), self._settings_of(job.variants[0]), order is not None
        source = data.source(epoch)
        count = len(source.view.photos)
        batches = in_batches(np.arange(count) if order is None else order, settings.batch_size)
        # A single-task CAM term has no gradient, so such a job steps as its fine-tuned control does.
        weights = self.weights(job.variants[0])
        if not job.trains_cam:
            weights = {term: weights[term] for term in ("label", "level")}
        peak = settings.learning_rate * (_UNANCHORED if self._is_deep and not data.clean else 1)
        for batch in self.batches(job, data, source, batches[state.steps :], training=training):
            rate = peak * self._schedule((epoch + (state.steps + 0.5) / len(batches)) / settings.epochs)
            controls = {"rate": rate, "scale": state.loss_scale, "stop": stop.is_set()}
            terms = self.step(batch, weights, controls, training)
            stopped, overflowed, size = terms.pop("stop"), terms.pop("overflow"), len(batches[state.steps])
            for term in terms if data.teacher else ["label"]:
                state.totals[term] = state.totals.get(term, 0) + terms[term] * size / count
            state.steps += 1
            if training and self._is_scaled:
                is_due = (epoch * len(batches) + state.steps) % _SCALE_STEPS == 0
                state.loss_scale *= 0.5 if overflowed else 2 if is_due else 1
            if training:
                bar.update(size)
            if stopped:  # Every worker learns of it in the same step.
                return True
        return False

    def batches(
        self, job: Job, data: Supervised, source: FeatureSource, batches: list[np.ndarray], *, training: bool
    ) -> Iterator[dict[str, Any]]:
        """This worker's rows of each batch. Rows that only even out the devices have a portion of 0."""
        photos, (low, high) = source.view.photos, self._network.span
        arrays = {"labels": photos.targets, "photo_weights": self._task.photo_weights(photos.labels)}
        no_cams = np.broadcast_to(np.float32(0), (*photos.labels.shape, *self._network.cam_size))
        arrays["cams"] = data.teacher.cams if data.teacher else no_cams
        if job.predicts_level:
            shares = (source.view.levels - low) / np.subtract(high, low)
            arrays["shares"] = shares.reshape(len(photos), -1).astype(np.float32)
        own = [batch.take(cluster.own_rows(len(batch)), mode="wrap") for batch in batches]
        streams = {"features": source.features(own)}
        if data.clean:
            streams["clean"] = data.clean.features(own)
        for batch, positions in zip(batches, own, strict=True):
            rows = cluster.own_rows(len(batch))
            is_real = np.float32(rows < len(batch))
            yield {
                **{name: array[positions] for name, array in arrays.items()},
                **{name: next(stream) for name, stream in streams.items()},
                "portions": is_real / len(batch),
                "map_portions": map_portions(photos.labels[batch])[rows % len(batch)] * np.c_[is_real],
            }

    def _schedule(self, done: float) -> float:
        """The share of the peak learning rate, once the share `done` of all steps is taken."""
        shape = min(1, done / self.settings.warm_up) * (1 + math.cos(math.pi * done)) / 2
        return shape if self.settings.cosine_decay else 1
