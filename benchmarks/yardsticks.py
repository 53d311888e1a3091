"""What the baseline and the floor cost, for `training.py`, from batches that are already in memory."""

import collections
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from baseline import Baseline

from dcam.features.live import in_batches, pixels
from dcam.features.sources import FeatureSources
from dcam.recipes.paper.recipe import PaperRecipe
from dcam.runs.plan import Plan
from dcam.training.loop import Targets, Trainer
from dcam.training.variants import VARIANTS, Job

DEBIASING = Job((VARIANTS["debiased_sb_mt"],), 32.0)


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def trainer_for(plan: Plan, **changes: Any) -> Trainer:
    network, settings = plan.model.network, dataclasses.replace(plan.settings, **changes)
    features = FeatureSources(network.trunk, plan.splits, plan.bias, settings)
    recipe = PaperRecipe(settings)
    return Trainer(recipe.student(network, plan.bias.span), plan.model.task, recipe, features)


def own_targets(trainer: Trainer, *splits: str) -> Targets:
    return {split: trainer.predict(trainer.features.source(split, 0.0), False, "Teacher") for split in splits}


def fit(trainer: Trainer, job: Job, scratch: Path) -> None:
    """The network's present weights are the teacher and the start. It ends with the last epoch's."""
    trainer.fit(job, 0, own_targets(trainer, "train", "validation"), checkpoint=scratch / "checkpoint")
    (scratch / "checkpoint").unlink()


def still_step(trainer: Trainer, job: Job, rows: np.ndarray, training: bool) -> Callable[[], object]:
    """dcam's compiled step on one batch, at a learning rate of 0."""
    batch = next(trainer.examples(job, "train", 0, own_targets(trainer, "train")).batches(0, [rows]))
    loss_weights = trainer.recipe.loss_weights(debiasing=True)
    return functools.partial(trainer.step.run, batch, loss_weights, 0.0 if training else None)


class Yardsticks:
    TRAININGS = 12
    """Of Study 1's 16 models, four share another's training. Two trainings have the level head."""

    def __init__(self, plan: Plan) -> None:
        network, settings = plan.model.network, plan.settings
        self.teacher, self._epochs = network.get_weights(), settings.epochs
        self._train, self._validation, self._test = map(len, plan.splits.values())
        trainer, photos = trainer_for(plan), plan.splits["train"]
        self._rows = rows = in_batches(np.arange(self._train), settings.batch_size)[0]
        biased, clean = (pixels(photos, rows, plan.bias, x) for x in (DEBIASING.level, 0))
        baseline, labels = Baseline(network, 0.0, settings.cam_weight), photos.labels[rows, 0]
        stored = baseline.teach(clean, labels)
        self._floor = {
            "trunk": lambda: trainer.features.trunk.run(biased),
            "step": still_step(trainer, DEBIASING, rows, True),
            "step with level": still_step(trainer, Job((VARIANTS["debiased_mb_mt"],), 32.0), rows, True),
            "forward": still_step(trainer, DEBIASING, rows, False),
        }
        self._baseline = {
            "baseline debiasing": lambda: baseline.step(biased, stored, labels),
            "baseline tuning": lambda: baseline.step(biased, None, labels),
            "baseline forward": lambda: baseline.explain(biased, labels),
        }
        self._times: dict[str, list[float]] = collections.defaultdict(list)
        self.sample()  # Compiles.
        self.forget()

    def forget(self) -> None:
        self._times.clear()

    def sample(self, with_baseline: bool = True) -> None:
        for name, work in (self._floor | (self._baseline if with_baseline else {})).items():
            self._times[name].append(seconds(work) / len(self._rows))

    @property
    def costs(self) -> dict[str, float]:
        """Seconds for one photo."""
        return {name: statistics.median(times) for name, times in self._times.items()}

    def baseline_model(self) -> float:
        return self._baseline_training(tuned=0, debiased=1)

    def baseline_study(self) -> float:
        """The test photos' Unbiased-CAMs are made once; the 16 models' tests are 32 more passes."""
        return (
            self._baseline_training(tuned=6, debiased=10) + 33 * self._test * self.costs["baseline forward"]
        )

    def _baseline_training(self, tuned: int, debiased: int) -> float:
        cost = self.costs
        steps = tuned * cost["baseline tuning"] + debiased * cost["baseline debiasing"]
        checks = (tuned + debiased) * cost["baseline forward"]
        maps = (self._train + self._validation) * cost["baseline forward"]
        return maps + self._epochs * (self._train * steps + self._validation * checks)

    def floor_study(self) -> float:
        """The trunk sees training photos at five levels and at drawn ones, and test photos at five."""
        cost, known = self.costs, self._train + self._validation
        steps = (self.TRAININGS - 2) * cost["step"] + 2 * cost["step with level"]
        epoch = self._train * steps + self.TRAININGS * self._validation * cost["forward"]
        trunk, maps = (
            (6 * known + 5 * self._test) * cost["trunk"],
            (known + 33 * self._test) * cost["forward"],
        )
        return trunk + self._epochs * epoch + maps
