"""A model's answers and maps for photos as they are, against their true labels and their objects."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcam import metrics
from dcam.data.dataset import Photos
from dcam.data.feeding import Box
from dcam.evaluation import CENTRE, REGULAR
from dcam.evaluation.objects import METRICS, Objects
from dcam.evaluation.results import HEADER
from dcam.io.tables import write_csv, write_frame
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.models.predictions import Predictions
from dcam.models.trust import warning_for
from dcam.tasks import Task, truth_table

NOTHING = -1
"""The answer of a multi-label model that misses a label, and names no wrong one in its place."""


@dataclasses.dataclass(frozen=True)
class Audit:
    """The figures of one model, and of its original if it was debiased."""

    backbone: str
    task: Task
    classes: Sequence[str]
    photos: Photos
    is_counted: np.ndarray
    """Photos that were trained on, or that chose how the model is fed, have rows but are in no figure."""
    cam_box: Box
    answers: Mapping[str, Predictions]
    """By variant. The first is the model that is audited."""
    trust: np.ndarray | None = None
    """That model's, for its own answers."""

    @property
    def variant(self) -> str:
        return next(iter(self.answers))

    @functools.cached_property
    def objects(self) -> Objects | None:
        return Objects.of(self.photos, self.answers[self.variant].cams.shape[2:], self.cam_box)

    @functools.cached_property
    def on_objects(self) -> dict[str, dict[str, np.ndarray]]:
        """By variant and metric, a score for each label of each photo."""
        if not self.objects:
            return {}
        scores = {name: self.objects.scores(each.cams) for name, each in self.answers.items()}
        return scores | {CENTRE: self.objects.blind_scores()}

    @functools.cached_property
    def cases(self) -> dict[str, pd.DataFrame]:
        """By variant, a row for each label of each counted photo."""
        return {variant: self._cases(variant) for variant in self.answers}

    def _cases(self, variant: str) -> pd.DataFrame:
        answers, labels = self.answers[variant], self.photos.labels
        photo, slot = place = np.nonzero((labels >= 0) & self.is_counted[:, None])
        label, top = labels[place], answers.probabilities.argmax(axis=1)[photo]
        own, highest = answers.probabilities[photo, label], answers.probabilities[photo, top]
        if self.task.name == "multi_label":
            is_false = (highest > 0.5) & (labels[photo] != top[:, None]).all(axis=1)
            top = np.where(own > 0.5, label, np.where(is_false, top, NOTHING))
        sureness = np.where(top == label, own, np.where(top == NOTHING, 1 - own, highest))
        cams = answers.cams[place].reshape(len(photo), -1)
        table = {"photo": photo, "slot": slot, "label": label, "answer": top, "sureness": sureness}
        table |= {"is_right": top == label, "is_empty": ~cams.any(axis=1), "peak": cams.argmax(axis=1)}
        for metric, blind in zip(METRICS, ("centre", "area"), strict=True) if self.objects else ():
            table[metric], table[blind] = (self.on_objects[name][metric][place] for name in (variant, CENTRE))
        return pd.DataFrame(table)

    @functools.cached_property
    def _replicates(self) -> dict[tuple[str, str], tuple[np.ndarray, int]]:
        """By variant and metric, the figure in each resample, and the number of photos that it is over."""
        photos, found = self.photos.take(rows := np.flatnonzero(self.is_counted)), dict[Any, Any]()
        bootstrap = Bootstrap(len(photos), photos.groups)
        for variant, answers in self.answers.items():
            own = Predictions(answers.probabilities[rows], answers.cams[rows])
            statistics = self.task.scores(own, photos, self.classes)
            if self.task.name == "single_label":
                labels = photos.labels[:, 0]
                is_right = own.probabilities.argmax(axis=1) == labels
                statistics["balanced_accuracy"] = functools.partial(metrics.mean_of_classes, is_right, labels)
            found |= {(variant, name): (bootstrap.replicates(x), len(rows)) for name, x in statistics.items()}
        for variant, scores in self.on_objects.items():
            assert self.objects
            for name, values in self.objects.by_photo(scores).items():
                if count := int(np.isfinite(values[rows]).sum()):
                    found[variant, name] = bootstrap.replicates(metrics.mean, values[rows]), count
        return found

    @property
    def metrics(self) -> list[str]:
        return [metric for variant, metric in self._replicates if variant == self.variant]

    def figure(self, variant: str, metric: str) -> Estimate | None:
        return (
            Estimate.of(self._replicates[variant, metric][0])
            if (variant, metric) in self._replicates
            else None
        )

    def gain(self, baseline: str, metric: str) -> Estimate | None:
        """The audited model's figure minus the baseline's, with a paired interval."""
        if baseline == self.variant or (baseline, metric) not in self._replicates:
            return None
        return Estimate.of(self._replicates[self.variant, metric][0] - self._replicates[baseline, metric][0])

    def write_tables(self, out: Path) -> None:
        def row(variant: str, metric: str, estimate: Estimate, last: object) -> list[Any]:
            count = self._replicates[variant, metric][1]
            return [self.backbone, "none", variant, 0, metric, *dataclasses.astuple(estimate), count, last]

        empty = {variant: int(cases["is_empty"].sum()) for variant, cases in self.cases.items()}
        rows = (
            row(*key, Estimate.of(each), empty.get(key[0])) for key, (each, _) in self._replicates.items()
        )
        write_csv(out / "results.csv", [*HEADER, "empty_maps"], rows)
        gains = (
            (metric, name, self.gain(name, metric)) for name in (REGULAR, CENTRE) for metric in self.metrics
        )
        differences = (row(self.variant, metric, gain, name) for metric, name, gain in gains if gain)
        write_csv(out / "differences.csv", [*HEADER, "baseline"], differences)
        write_frame(out / "photos.csv", pd.DataFrame(dict(self._columns())).sort_values("file"))

    def _columns(self) -> Iterator[tuple[str, Any]]:
        names, labels = np.array(self.classes, object), self.photos.labels
        truth = truth_table(labels, len(names))
        yield "file", [self.photos.stored(position).name for position in range(len(labels))]
        yield "label", [";".join(names[row]) for row in truth]
        for variant, answers in self.answers.items():
            prefix, probabilities = "" if variant == self.variant else "original_", answers.probabilities
            top = np.arange(len(names)) == probabilities.argmax(axis=1)[:, None]
            said = probabilities > 0.5 if self.task.name == "multi_label" else top
            yield f"{prefix}predicted", [";".join(names[row]) for row in said]
            yield f"{prefix}probability", probabilities.max(axis=1)
            yield f"{prefix}correct", (said == truth).all(axis=1)
            for metric, values in (
                self.objects.by_photo(self.on_objects[variant]).items() if self.objects else ()
            ):
                yield prefix + metric, values
            yield f"{prefix}empty_map", (~answers.cams.any(axis=(2, 3)) & (labels >= 0)).any(axis=1)
        if self.trust is not None:
            yield "trust", self.trust
            yield "warning", list(map(warning_for, self.trust))
        yield "counted", self.is_counted
