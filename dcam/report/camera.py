"""What `dcam check` found, as words, a table and pictures."""

import collections
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from dcam.biases.camera import Camera, Faults
from dcam.biases.camera_faults import through_camera
from dcam.biases.look import restyled
from dcam.data.dataset import Photos
from dcam.data.images import decode
from dcam.data.photo_arrays import rounded
from dcam.evaluation import MEAN_CAM, REGULAR, RESTORED
from dcam.evaluation.results import Results
from dcam.io.tables import write_csv
from dcam.report.finding import interval, lead
from dcam.report.html import save_figures, write_page
from dcam.report.pictures import show
from dcam.report.style import METRIC_NAMES
from dcam.training.diagnosis import FAULTS

_BY_NAME = {fault.bias: fault for fault in FAULTS}
_SHOWN, _MATCHES, _SIDE = 6, 3, 448
# A model whose maps of the faulty photos stay above this PCC has little to gain.
_HARMLESS_PCC = 0.95
_FALSE_ALARMS = 0.15  # Up to this share of another camera's clean photos can be taken for faulty.


@dataclasses.dataclass(frozen=True)
class CameraFindings:
    """The faults of each photo, and a model's results on `clean` photos that were given the same."""

    model: str
    faults: Mapping[Path, Faults]
    unlikeness: Mapping[Path, float]
    """Above 1, a photo is unlike the clean ones."""
    shift: tuple[str, str, str] | None
    """A class, and its share of the answers for these photos and for the clean ones."""
    skipped: int
    photos: Photos
    """The camera's, in the order of `faults`."""
    clean: Photos
    bias: Camera | None
    results: Results | None
    """These two are None if every photo is clean."""
    notes: Sequence[str]

    def _is_clean(self, file: Path) -> bool:
        return not self.faults[file] and self.unlikeness[file] <= 1

    @property
    def _not_clean(self) -> int:
        return sum(not self._is_clean(file) for file in self.faults)

    def finding(self) -> str:
        count, total = len(self.faults), self._not_clean
        if not total:
            return "The photo looks clean." if count == 1 else f"All {count:,} photos look clean."
        text = f"{total:,} of {count:,} photos are not clean." if count > 1 else "The photo is not clean."
        main = collections.Counter(next(iter(each)) for each in self.faults.values() if each)
        unnamed = "No fault that dcam simulates accounts for their look"
        if not main:
            return f"{text} {unnamed}."
        name, has_it = main.most_common(1)[0]
        typical = (
            f"{_BY_NAME[name].words} ({_BY_NAME[name].unit}: {statistics.median_low(self._levels(name)):g})"
        )
        if self.bias and self.bias.has_look:
            return f"{text} {unnamed}; the nearest is {typical}, in {has_it:,}."
        return f"{text} The main fault is {typical}."

    def cost(self) -> str:
        shift = "The model answers “{}” for {} of these, against {} of the clean photos."
        return " ".join(filter(None, [self.shift and shift.format(*self.shift), self._simulated_cost()]))

    def _simulated_cost(self) -> str:
        if (results := self.results) is None:
            return ""
        variant = lead(results.variants)
        pcc = results[variant, 1.0, "pcc"].value
        text = (
            f"On clean photos that are made to look like them, its maps have a correlation (PCC) of "
            f"{pcc:.2f} with the right ones, where 1 is a perfect match."
        )
        if "agreement" in results.metrics:
            text += f" Its top class changes for {1 - results[variant, 1.0, 'agreement'].value:.0%} of them."
        if self._not_clean < _FALSE_ALARMS * len(self.faults):
            return f"{text} But so few may be false alarms, which a dim or misty scene can raise."
        if pcc >= _HARMLESS_PCC and self.bias and not self.bias.has_look:
            return f"{text} That is little harm, so training is unlikely to pay."
        return f"{text} To train for them, give the photos to dcam train as --camera."

    def _levels(self, name: str) -> list[float]:
        return [each[name] for each in self.faults.values() if name in each]

    def fault_rows(self) -> list[list[str]]:
        rows = [["Fault", "Photos", "Typical level", "Weakest to strongest", "Unit", "As a --bias"]]
        for fault in sorted(FAULTS, key=lambda each: -len(self._levels(each.bias))):
            if levels := sorted(self._levels(fault.bias), key=abs):
                figures = [
                    f"{len(levels):,}",
                    f"{statistics.median_low(levels):g}",
                    f"{levels[0]:g} to {levels[-1]:g}",
                ]
                rows.append([fault.words.capitalize(), *figures, fault.unit, fault.bias])
        return rows

    def _cost_rows(self) -> list[list[str]]:
        if (results := self.results) is None:
            return []
        variant, names = lead(results.variants), ("pcc", "agreement", "accuracy")
        metrics = {metric: METRIC_NAMES[metric] for metric in names if metric in results.metrics}
        cases = {
            (REGULAR, 0.0): "Clean photos",
            (REGULAR, 1.0): "With the faults",
            (RESTORED, 1.0): "With the faults, then a contrast stretch",
            **({(variant, 1.0): "With the faults, and the debiased model"} if variant != REGULAR else {}),
            (MEAN_CAM, 1.0): "One constant map for every photo",
        }
        return [["", *metrics.values()]] + [
            [name, *(interval(results[*case, m]) if (*case, m) in results else "–" for m in metrics)]
            for case, name in cases.items()
        ]

    def _matches(self) -> Figure:
        """The user's photos at even steps from the worst, each beside clean ones that got its faults."""

        ranked = sorted(self.faults, key=self.unlikeness.__getitem__, reverse=True)
        files = [ranked[n] for n in np.unique(np.linspace(0, len(ranked) - 1, _SHOWN).round().astype(int))]
        figure, rng = Figure(figsize=(2.1 * (_MATCHES + 1), 2.2 * len(files) + 0.3)), np.random.default_rng(0)
        panels = figure.subplots(len(files), _MATCHES + 1, squeeze=False)
        for (own, *others), file in zip(panels, files, strict=True):
            faults = self.faults[file]
            frame = _small(decode(self.photos[list(self.faults).index(file)].image))
            show(own, frame, file.name[-24:])
            named = (f"{_BY_NAME[name].words} {level:g}" for name, level in faults.items())
            own.set_ylabel("\n".join(named) or ("clean" if self._is_clean(file) else "its own look"))
            is_restyled = self.bias and self.bias.has_look and not self._is_clean(file)
            for axes, position in zip(others, rng.integers(len(self.clean), size=_MATCHES), strict=True):
                clean = _small(decode(self.clean[position].image)).astype(np.float32)
                show(
                    axes,
                    rounded(
                        restyled(clean, frame, rng) if is_restyled else through_camera(clean, faults, rng)
                    ),
                )
        panels[0, 0].set_title("Your photo")
        panels[0, 1 + _MATCHES // 2].set_title("Clean photos, degraded to match")
        return figure

    def write(self, out: Path) -> None:
        rows = (
            [
                str(file),
                *(own.get(name, 0.0) for name in _BY_NAME),
                self.unlikeness[file],
                self._is_clean(file),
            ]
            for file, own in self.faults.items()
        )
        write_csv(out / "camera.csv", ["file", *_BY_NAME, "unlikeness", "clean"], rows)
        figures = save_figures(out, ((name, self._matches()) for name in ["matches"]))
        write_page(out / "report.html", "camera", findings=self, cost_rows=self._cost_rows(), figures=figures)


def _small(image: np.ndarray) -> np.ndarray:
    (picture := Image.fromarray(image)).thumbnail((_SIDE, _SIDE))
    return np.asarray(picture)
