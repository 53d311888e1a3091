"""From predictions to the tables of a run."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam import metrics
from dcam.biases import Bias
from dcam.data.dataset import Photos
from dcam.data.feeding import Box
from dcam.evaluation import CENTRE, MEAN_CAM, REGULAR, RESTORED, NotRunError
from dcam.evaluation.evaluator import Trial
from dcam.evaluation.objects import Objects
from dcam.io.tables import write_csv
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.models.network import wrong_classes
from dcam.models.predictions import Predictions
from dcam.tasks.task import Statistic, Task

Key = tuple[str, float | None, str]
"""Variant, level (None for a figure over all levels) and metric."""


class Results:
    """One bias's figures. Each is the mean over seeds, with an interval from resampling photos or groups.

    Args:
        cam_box: the part of a photo that its maps cover.
        splits: the run's photos. The first split is the one that a constant answer may be chosen from.
        baselines: for each variant, in the tables' order, the variants that differences.csv compares it with.
        compared: the same study's results with other backbones.
    """

    def __init__(
        self,
        backbone: str,
        task: Task,
        classes: Sequence[str],
        cam_box: Box,
        splits: Mapping[str, Photos],
        baselines: Mapping[str, Sequence[str]],
        bias: Bias,
        trials: Sequence[Trial],
        compared: Sequence["Results"] = (),
    ) -> None:
        self.backbone, self.task, self.classes, self.photos = backbone, task, classes, splits["test"]
        self.bias, self.trials, self.compared, self._baselines = bias, trials, compared, baselines
        self.score, self._labels, self.cam_box = task.metrics[0], self.photos.labels, cam_box
        self._constant = task.constant_scores(next(iter(splits.values())), self.photos, trials[0].teacher)
        self._bootstrap = Bootstrap(len(self._labels), self.photos.groups)
        self._wrong = wrong_classes(self._labels, len(self.classes))
        self._objects = Objects.of(self.photos, trials[0].mean_cam.shape, cam_box)
        self._counts: dict[Key, int] = {}
        self._replicates: dict[Key, list[np.ndarray]] = collections.defaultdict(list)
        self.empty_maps: collections.Counter[tuple[str, float | None]] = collections.Counter()
        for trial in trials:
            for key, replicates in self._score(trial):
                self._replicates[key].append(replicates)
        order = [REGULAR, *baselines, RESTORED, MEAN_CAM, CENTRE]
        self._keys = sorted(self._replicates, key=lambda k: (order.index(k[0]), k[1] is None, k[1] or 0))
        self.metrics = {metric for _, _, metric in self._keys}
        self.variants = list(dict.fromkeys(variant for variant, _, _ in self._keys if variant != CENTRE))

    def _score(self, trial: Trial) -> Iterator[tuple[Key, np.ndarray]]:
        replicates = self._bootstrap.replicates

        def means(
            variant: str, level: float, by_metric: dict[str, np.ndarray], is_tested: Any = True
        ) -> Iterator[tuple[Key, Any]]:
            for metric, values in by_metric.items():
                values = np.where(is_tested, values, np.nan)
                if count := int((~np.isnan(values)).sum()):
                    self._counts[variant, level, metric] = count
                    yield (variant, level, metric), replicates(metrics.mean, values)

        guesses: dict[str, dict[float, np.ndarray]] = collections.defaultdict(dict)
        for variant, level in trial.files:
            answers = trial.predictions(variant, level)
            is_tested = answers.is_tested
            for metric, statistic in self.task.scores(answers, self.photos, self.classes).items():
                self._counts[variant, level, metric] = int(is_tested.sum())
                yield (variant, level, metric), replicates(_of_some, statistic, is_tested)
            yield from means(variant, level, self._score_maps(trial, answers), is_tested)
            if self.bias.has_clean_photos:
                compared = self.task.against_teacher(answers.probabilities, trial.teacher.probabilities)
                yield from means(variant, level, compared, is_tested)
            cams = answers.cams[(self._labels >= 0) & is_tested[:, None]]
            self.empty_maps[variant, level] += int((~cams.any(axis=(1, 2))).sum())
            if answers.levels is not None:
                guesses[variant][level] = answers.levels
        for variant, by_level in guesses.items():
            sides = {f"bias_r2_{side}": levels for side, levels in self.bias.sides.items()}
            for metric, levels in {"bias_r2": list(by_level), **sides}.items():
                if len(levels) > 1:
                    predicted = np.stack([by_level[level] for level in levels], axis=1)
                    self._counts[variant, None, metric] = int(np.isfinite(predicted).all(axis=1).sum())
                    yield (variant, None, metric), replicates(metrics.r_squared, predicted, np.array(levels))
        for (variant, compression), file in trial.saved.items():
            scores = {f"pcc_{compression}": self._score_maps(trial, saved := Predictions.read(file))["pcc"]}
            yield from means(variant, self.bias.strongest, scores, saved.is_tested)
        for variant, by_metric in trial.randomised.items():
            yield from means(variant, self.bias.strongest, by_metric)
        constant = trial.mean_cam[None, None]
        floor = self._score_maps(trial, Predictions(np.empty(0), constant, constant, constant))
        blind = {metric: replicates(statistic) for metric, statistic in self._constant.items()}
        for level in self.bias.levels:
            yield from means(MEAN_CAM, level, floor)
            if self._objects:
                yield from means(CENTRE, level, self._objects.by_photo(self._objects.blind_scores()))
            yield from (((MEAN_CAM, level, metric), values) for metric, values in blind.items())

    def _score_maps(self, trial: Trial, answers: Predictions) -> dict[str, np.ndarray]:
        """Each photo's value, or NaN where it has none."""
        teacher, labels = trial.teacher, self._labels
        scores = {
            "pcc": (metrics.pcc(answers.cams, teacher.cams), labels),
            "partial_pcc": (metrics.partial_pcc(answers.cams, teacher.cams, trial.mean_cam), labels),
        }
        for metric, ours, theirs, classes in (
            ("pcc_predicted", answers.predicted_cams, teacher.predicted_cams, np.zeros_like(self._wrong)),
            ("pcc_wrong", answers.wrong_cams, teacher.wrong_cams, self._wrong),
        ):
            if ours is not None and theirs is not None:  # A bundle holds only the true labels' maps.
                scores[metric] = (metrics.pcc(ours, theirs), classes)
        by_photo = {metric: metrics.over_labels(*pair) for metric, pair in scores.items()}
        if self._objects:
            by_photo |= self._objects.by_photo(self._objects.scores(answers.cams))
            if self.photos.stored(0).mask:  # The scenes' results have always had it under this name.
                by_photo["mask_share"] = by_photo["box_share"]
        return by_photo

    def __contains__(self, key: Key) -> bool:
        return key in self._replicates

    def __getitem__(self, key: Key) -> Estimate:
        return Estimate.of(self.replicates(key))

    def replicates(self, key: Key) -> np.ndarray:
        """The figure, and then its value in each resample."""
        if key not in self:
            raise NotRunError(*key[:2])
        return np.mean(self._replicates[key], axis=0)

    def difference(self, variant: str, baseline: str, level: float | None, metric: str) -> Estimate:
        return self.gap((variant, level, metric), (baseline, level, metric))

    def gap(self, first: Key, second: Key) -> Estimate:
        return Estimate.of(self.replicates(first) - self.replicates(second))

    @functools.cached_property
    def is_sampled(self) -> np.ndarray:
        """For each photo, whether every test took it."""
        files = (*self.trials[0].files.values(), *self.trials[0].saved.values())
        return np.all([Predictions.read(file).is_tested for file in files], axis=0)

    def levels(self, variant: str) -> list[float]:
        return [level for level in self.bias.levels if (variant, level, "pcc") in self]

    def is_for_one_level(self, variant: str) -> bool:
        """Whether each level has a model of its own. Its figures for clean photos are then the teacher's."""
        files = self.trials[0].files
        if variant in (REGULAR, RESTORED) or (REGULAR, 0.0) not in files:  # A bundle has no clean photos.
            return False
        return files[variant, 0.0] == files[REGULAR, 0.0]

    def tables(self) -> tuple[list[list[Any]], ...]:
        """The rows of the three files of `write_tables`."""
        empty = {key: self.empty_maps[key[:2]] for key in self._keys if key[2] in ("pcc", "partial_pcc")}
        pooled = [[*self._row(key, self[key]), empty.get(key)] for key in self._keys]
        by_seed = [
            [*self._row(key, Estimate.of(self._replicates[key][number])), trial.seed]
            for number, trial in enumerate(self.trials)
            for key in self._keys
        ]
        differences = [
            [*self._row(key, self.gap(key, (baseline, *key[1:]))), baseline]
            for key in self._keys
            for baseline in self._baselines.get(key[0], ())
            if (baseline, *key[1:]) in self
        ]
        return pooled, by_seed, differences

    def _row(self, key: Key, estimate: Estimate) -> list[Any]:
        count = self._counts.get(key, len(self._labels))
        return [self.backbone, self.bias.name, *key, estimate.value, estimate.low, estimate.high, count]


def _of_some(statistic: Statistic, is_counted: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return statistic(draws * is_counted)


HEADER = ["backbone", "bias", "variant", "level", "metric", "value", "ci_low", "ci_high", "n"]


def write_tables(folder: Path, by_bias: Sequence[Results]) -> None:
    files = {"results.csv": "empty_maps", "results_by_seed.csv": "seed", "differences.csv": "baseline"}
    for (name, last), *tables in zip(files.items(), *(results.tables() for results in by_bias), strict=True):
        write_csv(folder / name, [*HEADER, last], [row for table in tables for row in table])
