"""From predictions to the tables of a run."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam.evaluation import metrics
from dcam.evaluation.intervals import Bootstrap, Estimate
from dcam.evaluation.predictions import Trial
from dcam.tables import write_csv
from dcam.training.plan import Plan
from dcam.training.tasks import TASKS, truth_table
from dcam.training.variants import MEAN_CAM, REGULAR, VARIANTS

Key = tuple[str, float | None, str]
"""Variant, level (None for a figure over all levels) and metric."""
_ORDER = [REGULAR, *VARIANTS, MEAN_CAM]
_MAP_METRICS = ("pcc", "partial_pcc")


class Results:
    """A figure is the mean over seeds. Its interval resamples the test photos, alike for all seeds."""

    def __init__(self, plan: Plan, trials: Sequence[Trial]) -> None:
        self.bias, self._backbone = plan.bias, plan.subject.backbone
        self._task, self._labels = TASKS[plan.subject.task], plan.parts["test"].labels
        self._truth = truth_table(self._labels, len(plan.subject.classes))
        self._bootstrap = Bootstrap(len(self._labels))
        self._seeds = [trial.seed for trial in trials]
        self._replicates: dict[Key, list[np.ndarray]] = collections.defaultdict(list)
        self.empty_maps: collections.Counter[tuple[str, float | None]] = collections.Counter()
        for trial in trials:
            for key, replicates in self._score(trial):
                self._replicates[key].append(replicates)
        self._keys = sorted(self._replicates, key=lambda k: (_ORDER.index(k[0]), k[1] is None, k[1] or 0))
        self.variants = list(dict.fromkeys(variant for variant, _, _ in self._keys))

    def _score(self, trial: Trial) -> Iterator[tuple[Key, np.ndarray]]:
        replicates = self._bootstrap.replicates

        def score_maps(variant: str, level: float, cams: np.ndarray) -> Iterator[tuple[Key, np.ndarray]]:
            plain = metrics.pcc(cams, trial.unbiased_cams)
            partial = metrics.partial_pcc(cams, trial.unbiased_cams, trial.mean_cam)
            for metric, values in zip(_MAP_METRICS, (plain, partial), strict=True):
                yield (
                    (variant, level, metric),
                    replicates(metrics.mean, metrics.over_labels(values, self._labels)),
                )

        guesses: dict[str, dict[float, np.ndarray]] = collections.defaultdict(dict)
        for variant, level in trial.files:
            answers = trial.predictions(variant, level)
            correct = self._task.correct(answers.probabilities, self._truth)
            yield (variant, level, "pr_auc"), replicates(metrics.pr_auc, answers.probabilities, self._truth)
            yield (variant, level, "accuracy"), replicates(metrics.mean, correct)
            yield from score_maps(variant, level, answers.cams)
            self.empty_maps[variant, level] += int((~answers.cams[self._labels >= 0].any(axis=(1, 2))).sum())
            if answers.levels is not None:
                guesses[variant][level] = answers.levels
        for variant, by_level in guesses.items():
            predicted, levels = np.stack(list(by_level.values()), axis=1), np.array(list(by_level))
            if len(levels) > 1:
                yield (variant, None, "bias_r2"), replicates(metrics.r_squared, predicted, levels)
        for level in self.bias.levels:
            yield from score_maps(MEAN_CAM, level, trial.mean_cam)

    def __contains__(self, key: Key) -> bool:
        return key in self._replicates

    def __getitem__(self, key: Key) -> Estimate:
        return Estimate.of(np.mean(self._replicates[key], axis=0))

    def difference(self, variant: str, baseline: str, level: float | None, metric: str) -> Estimate:
        first, second = (
            np.mean(self._replicates[name, level, metric], axis=0) for name in (variant, baseline)
        )
        return Estimate.of(first - second)

    def levels(self, variant: str) -> list[float]:
        return [level for level in self.bias.levels if (variant, level, "pcc") in self]

    def pairs(self) -> Iterator[tuple[str, str, float | None, str]]:
        """Each debiased variant against its fine-tuned control, the regular model and the floor."""
        for variant, level, metric in self._keys:
            if variant in VARIANTS and VARIANTS[variant].scores_cam:
                for baseline in (VARIANTS[variant].control, REGULAR, MEAN_CAM):
                    if (baseline, level, metric) in self:
                        yield variant, baseline, level, metric

    def write(self, folder: Path) -> None:
        header = ["backbone", "bias", "variant", "level", "metric", "value", "ci_low", "ci_high", "n"]
        pooled = [
            [*self._row(key, self[key]), self.empty_maps[key[:2]] if key[2] in _MAP_METRICS else None]
            for key in self._keys
        ]
        by_seed = [
            [*self._row(key, Estimate.of(self._replicates[key][number])), seed]
            for number, seed in enumerate(self._seeds)
            for key in self._keys
        ]
        differences = [
            [
                *self._row((variant, level, metric), self.difference(variant, baseline, level, metric)),
                baseline,
            ]
            for variant, baseline, level, metric in self.pairs()
        ]
        write_csv(folder / "results.csv", [*header, "empty_maps"], pooled)
        write_csv(folder / "results_by_seed.csv", [*header, "seed"], by_seed)
        write_csv(folder / "differences.csv", [*header, "baseline"], differences)

    def _row(self, key: Key, estimate: Estimate) -> list[Any]:
        count = int(self._truth.any(axis=1).sum()) if key[2] in _MAP_METRICS else len(self._truth)
        return [self._backbone, self.bias.name, *key, estimate.value, estimate.low, estimate.high, count]
