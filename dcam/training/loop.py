"""The training loop: epochs, early stopping and checkpoints. Every model is trained by it."""

import functools
import math
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam.errors import DcamError
from dcam.evaluation.predictor import Predictor
from dcam.features.live import in_batches
from dcam.features.sources import FeatureSources
from dcam.io import cluster, progress, stopping
from dcam.io.files import write_arrays
from dcam.io.parallel import behind
from dcam.models.predictions import Predictions
from dcam.settings import Settings
from dcam.tasks import Task
from dcam.training import checkpoints, curves
from dcam.training.batches import Examples, InTurns
from dcam.training.checkpoints import TrainState
from dcam.training.recipe import Recipe, Student
from dcam.training.step import Step
from dcam.training.variants import Job, Variant

Targets = Mapping[str, Predictions]
"""The teacher's outputs on the clean photos of each split."""


class Trainer:
    """Trains one network by one recipe, one job after another, on the splits of `features`."""

    def __init__(self, student: Student, task: Task, recipe: Recipe, features: FeatureSources) -> None:
        self.student, self.task, self.recipe, self.features = student, task, recipe, features
        self.network = student.network
        self.predict = Predictor(self.network, features, student.active_layers)

    @functools.cached_property
    def step(self) -> Step:
        """Made on first use, since a run that is resumed after its training needs no optimiser."""
        return Step(self.student, self.task, self.recipe)

    @functools.cached_property
    def _teacher_features(self) -> FeatureSources:
        trunk, own = self.student.teacher.trunk, self.features
        is_same = trunk is self.network.trunk
        return own if is_same else FeatureSources(trunk, own.splits, own.bias, own.settings, own.timing)

    def examples(self, job: Job, split: str, seed: int, targets: Targets | None) -> Examples:
        has_feature_loss = job.variant.trains_cam and "features" in self.recipe.terms()
        needs_clean = has_feature_loss and self.features.bias.has_clean_photos
        has_level_loss = job.variant.predicts_level and "level" in self.recipe.terms()
        has_level_loss &= not self.network.level_head_bypasses_trunk
        return Examples(
            self.task,
            self.recipe.biased_photos(self.features, job, split, seed),
            targets[split] if targets else None,
            self._teacher_features.source(split, 0.0) if needs_clean else None,
            self.network.span if has_level_loss else None,
            self.task.soft_labels(targets[split].probabilities, self.network.activation)
            if targets and self.recipe.settings.soft_labels
            else None,
        )

    def fit(
        self,
        job: Job,
        seed: int,
        targets: Targets | None = None,
        title: str = "",
        checkpoint: Path | None = None,
        events: Path | None = None,
        beside: Examples | None = None,
    ) -> TrainState:
        """Trains on from the network's present weights, and leaves it with those of the last epoch.

        Args:
            title: names the job in the terminal.
            checkpoint: is resumed from if it exists, and written after each epoch and on SIGTERM.
            events: a folder for TensorBoard.
            beside: other examples, which take about half of the steps.
        """
        own, validation = (self.examples(job, split, seed, targets) for split in ("train", "validation"))
        train: Examples | InTurns = own if beside is None else InTurns(own, beside)
        network, settings, title = self.network, self.recipe.settings_for(job), title or job.name
        self.step.start_job(matches_features=train.clean is not None)
        variables, state = [*network.variables(), *self.step.optimizer.variables], TrainState()
        if job.variant.predicts_level and network.level_head:
            variables += network.level_head.variables  # These include the dropout's random state.
        if checkpoint and cluster.exists(checkpoint):
            state = checkpoints.restore(checkpoint, variables, self.step.loss_scaling)
            progress.log.info("%s: resuming in epoch %d", title, len(state.history) + 1)
        elif not job.variant.continues:
            self.recipe.start(self.student, self.features, job, seed)

        def snapshot() -> dict[str, Any]:
            # A finished job needs only its kept weights, which are a quarter as much to write.
            needed = variables if self._searching(job, state.history) else []
            return checkpoints.snapshot(state, needed, self.step.loss_scaling)

        def record(arrays: dict[str, Any], epoch: int, row: dict[str, float], line: str) -> None:
            if events:
                curves.write_epoch(events, epoch, row)
            if checkpoint:
                write_arrays(checkpoint, arrays)
            progress.line(line)  # This comes last, so that a kill cannot lose an epoch that is in the log.

        bar = progress.bar(title, settings.epochs * len(train), len(state.history) * len(train))
        with self.features.timing("training"), bar, stopping.deferred() as stop, behind() as in_background:
            while searching := self._searching(job, state.history):
                epoch, validated = len(state.history), TrainState()
                # The order depends only on seed and epoch, so all variants see the same batches.
                order = np.random.default_rng([seed, epoch]).permutation(len(train))
                stopped = self._run_epoch(job, train, state, stop, order, bar)
                if stopped or self._run_epoch(job, validation, validated, stop):
                    if checkpoint and cluster.is_chief():
                        in_background(write_arrays, checkpoint, snapshot())
                    raise stopping.Terminated
                row = {f"train_{term}": total for term, total in state.totals.items()}
                row |= {f"validation_{term}": total for term, total in validated.totals.items()}
                if not np.isfinite(list(row.values())).all():
                    raise DcamError(f"{job.name} diverged in epoch {epoch + 1}; try a lower --learning_rate")
                state.history.append(row)
                state.steps, state.totals = 0, {}
                for variant in searching:
                    if self.best_epoch(variant, state.history) == epoch:
                        state.kept[variant.name] = network.get_weights(variant.predicts_level)
                if cluster.is_chief():
                    losses = ", ".join(f"{term} {loss:.4g}" for term, loss in validated.totals.items())
                    line = f"{title}: epoch {epoch + 1}, validation loss: {losses}"
                    in_background(record, snapshot(), epoch + 1, row, line)
        return state

    def _run_epoch(
        self,
        job: Job,
        examples: Examples | InTurns,
        state: TrainState,
        stop: threading.Event,
        order: np.ndarray | None = None,
        bar: Any = None,
    ) -> bool:
        """Trains in `order`, or validates if there is none. Returns whether SIGTERM cut the epoch short."""
        epoch, settings, count = len(state.history), self.recipe.settings_for(job), len(examples)
        positions = in_batches(np.arange(count) if order is None else order, settings.batch_size)
        loss_weights = self.recipe.loss_weights(debiasing=job.variant.trains_cam)
        peak_rate = settings.learning_rate * self.recipe.rate_factor(examples.clean is not None)
        for batch in examples.batches(epoch, positions[state.steps :]):
            done = (epoch + (state.steps + 0.5) / len(positions)) / settings.epochs
            rate = None if order is None else peak_rate * _schedule(settings, done)
            terms, stopped = self.step.run(batch, loss_weights, rate, stop.is_set())
            size = len(positions[state.steps])
            for name, value in terms.items():
                state.totals[name] = state.totals.get(name, 0) + value * size / count
            state.steps += 1
            if order is not None:
                bar.update(size)
            if stopped:
                return True
        return False

    def best_epoch(self, variant: Variant, history: list[dict[str, float]]) -> int:
        """The epoch with the variant's lowest validation loss, among those before its patience ran out."""
        loss_weights, best, lowest = self.recipe.loss_weights(debiasing=variant.scores_cam), 0, math.inf
        for epoch, row in enumerate(history):
            if epoch - best > self.recipe.settings.patience:
                break
            loss = sum(weight * row.get(f"validation_{term}", 0) for term, weight in loss_weights.items())
            if loss < lowest:
                best, lowest = epoch, loss
        return best

    def _searching(self, job: Job, history: list[dict[str, float]]) -> list[Variant]:
        """The variants that have both epochs and patience left."""
        settings = self.recipe.settings_for(job)
        return [
            variant
            for variant in job.variants
            if len(history) < min(settings.epochs, self.best_epoch(variant, history) + settings.patience + 1)
        ]


def _schedule(settings: Settings, done: float) -> float:
    """The factor on the peak learning rate, when the fraction `done` of all steps has been taken."""
    if not settings.cosine_decay:
        return 1.0
    return min(1, done / settings.warm_up) * (1 + math.cos(math.pi * done)) / 2
