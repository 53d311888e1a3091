"""The report's pictures of maps."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dcam import metrics
from dcam.cams.overlay import overlay, upsample
from dcam.data import vocabulary
from dcam.evaluation import REGULAR
from dcam.evaluation.results import Results
from dcam.report.style import LINES

_CELL = 1.3  # Inches.


class Gallery:
    """Draws test photos with one seed's maps. A photo with several labels shows the map of its first."""

    def __init__(self, results: Results, variant: str, baseline: str | None) -> None:
        self._classes, self._photos, self._box = results.classes, results.photos, results.cam_box
        self._bias, self._trial = results.bias, results.trials[0]
        self._variant, self._baseline, self._task = variant, baseline, results.task
        gain = self._pcc(variant) - (self._pcc(baseline) if baseline else 0)
        labelled = np.flatnonzero(self._photos.labels[:, 0] >= 0)
        self._ranked = labelled[np.argsort(gain[labelled], kind="stable")]

    def _pcc(self, variant: str) -> np.ndarray:
        cams = self._trial.predictions(variant, self._bias.strongest).cams
        return metrics.pcc(cams[:, 0], self._trial.teacher.cams[:, 0])

    def at(self, quantile: float) -> int:
        """The photo at a quantile of the variant's gain at the strongest level: no photo is hand-picked."""
        return int(self._ranked[round(quantile * (len(self._ranked) - 1))])

    def _image(self, position: int, level: float) -> np.ndarray:
        return self._bias.render(self._photos[position], level)

    def _cam(self, variant: str, level: float, position: int) -> np.ndarray:
        return self._trial.predictions(variant, level).cams[position, 0]

    def explained(self, position: int) -> str:
        return self._task.explained(self._photos, position, self._classes)

    def _label(self, position: int) -> str:
        return textwrap.fill(self.explained(position), 22, max_lines=3, placeholder="…")

    def captions(self, position: int) -> dict[str, str]:
        """What a captioner says of a photo, by model and level, after its first reference."""
        said, strongest = {"Reference": self.explained(position)}, self._bias.strongest
        for variant, level in ((REGULAR, 0.0), (REGULAR, strongest), (self._variant, strongest)):
            if (words := self._trial.predictions(variant, level).words) is not None:
                caption = vocabulary.decode(words[position], self._classes)
                said[f"{variant}, {self._bias.describe(level)}"] = caption
        return said

    def grid(self, position: int, variants: Sequence[str]) -> Figure:
        """Levels down, models across."""
        bias, reference = self._bias, self._trial.teacher.cams[position, 0]
        figure = Figure(figsize=(_CELL * (len(variants) + 1) + 0.3, _CELL * len(bias.levels) + 0.3))
        rows = figure.subplots(len(bias.levels), len(variants) + 1, squeeze=False)
        for row, level in zip(rows, bias.levels, strict=True):
            image = self._image(position, level)
            show(row[0], image)
            row[0].set_ylabel(bias.describe(level))
            for axes, variant in zip(row[1:], variants, strict=True):
                if (variant, level) in self._trial.files:
                    cam = self._cam(variant, level, position)
                    show(axes, overlay(image, cam, self._box), f"{metrics.pcc(cam, reference):.2f}")
                else:
                    axes.set_axis_off()
                    axes.text(0.5, 0.5, "not trained", ha="center", va="center", color="#999999")
        for axes, title in zip(rows[0], [self._label(position), *variants], strict=True):
            axes.set_title(title)
        return figure

    def contours(self, positions: Sequence[int]) -> Figure:
        """Where each map passes half its maximum, over the least and the most biased photo."""
        bias = self._bias
        names = [n for n in dict.fromkeys((REGULAR, self._baseline, self._variant)) if n]
        names = [name for name in names if (name, bias.strongest) in self._trial.files]
        figure = Figure(figsize=(1.75 * len(positions) + 0.3, 4.1))
        for column, position in zip(
            figure.subplots(2, len(positions), squeeze=False).T, positions, strict=True
        ):
            maps = [(self._trial.teacher.cams[position, 0], "white")]
            maps += [(self._cam(name, bias.strongest, position), LINES[name][0]) for name in names]
            for axes, level in zip(column, (min(bias.levels, key=abs), bias.strongest), strict=True):
                image = self._image(position, level)
                show(axes, image)
                for cam, colour in maps:
                    if cam.min() < 0.5 < cam.max():
                        smooth = upsample(cam, image.shape, self._box)
                        axes.contour(smooth, [0.5], colors="black", linewidths=2.6, alpha=0.6)
                        axes.contour(smooth, [0.5], colors=colour, linewidths=1.6)
                if axes.get_subplotspec().is_first_col():
                    axes.set_ylabel(bias.describe(level))
            column[0].set_title(self._label(position))
        colours = {"Unbiased-CAM": "white", **{name: LINES[name][0] for name in names}}
        keys = [
            Line2D([], [], ls="", marker="s", ms=9, mfc=colour, mec="black") for colour in colours.values()
        ]
        figure.legend(keys, list(colours), loc="outside lower center", ncols=len(keys))
        return figure


def show(axes: Axes, image: np.ndarray, corner: str = "") -> None:
    axes.imshow(image)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    box = {"facecolor": "black", "alpha": 0.65, "pad": 1.5, "lw": 0}
    axes.text(0.04, 0.04, corner, transform=axes.transAxes, color="white", va="bottom", bbox=box)
