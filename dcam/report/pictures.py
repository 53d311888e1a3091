"""The report's pictures of maps."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from dcam import metrics
from dcam.cams.overlay import overlay, upsample
from dcam.data import vocabulary
from dcam.evaluation import MEAN_CAM, REGULAR, readable
from dcam.evaluation.results import Results
from dcam.report.contact_sheet import thumbnail
from dcam.report.finding import rivals

_CELL = 1.3  # Inches.
_RANKS = {"Worst": 0.0, "Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75, "Best": 1.0}
_TINT = (1.0, 0.62, 0.1)


class Gallery:
    """Draws test photos with one seed's maps. A photo with several labels shows the map of its first."""

    def __init__(self, results: Results, variant: str) -> None:
        self._classes, self._photos, self._box = results.classes, results.photos, results.cam_box
        self._bias, self._trial = results.bias, results.trials[0]
        self._variant, self._task = variant, results.task
        self._shown = [*rivals(results.variants), variant]
        labelled = np.flatnonzero(self._photos.labels[:, 0] >= 0)
        pccs = {name: self._pcc(name)[labelled] for name in self._shown}
        distances = sum(np.abs(each - each.mean()) for each in pccs.values())
        self.typical = int(labelled[np.argmin(np.where(results.is_sampled[labelled], distances, np.inf))])
        """Of the photos in every test, the one whose PCCs at the strongest level are nearest to the means."""
        ranked = labelled[np.argsort(pccs[variant], kind="stable")]
        self.photos = {"Typical": self.typical}
        """That one, and then others from worst to best by the variant's own PCC. None is hand-picked."""
        self.photos |= {name: int(ranked[round(share * (len(ranked) - 1))]) for name, share in _RANKS.items()}

    def _pcc(self, variant: str) -> np.ndarray:
        cams = self._trial.predictions(variant, self._bias.strongest).cams
        return metrics.pcc(cams[:, 0], self._trial.teacher.cams[:, 0])

    def cards(self) -> Iterator[tuple[str, list[tuple[Image.Image, str]]]]:
        """For each of `photos`, a title and its maps with their captions."""
        for rank, position in self.photos.items():
            reference, level = self._trial.teacher.cams[position, 0], self._bias.strongest
            clean = self._image(position, min(self._bias.levels, key=abs))
            maps = [(clean, reference, "To match: the original’s map of the clean photo")]
            biased = self._image(position, level)
            for name in self._shown:
                cam = self._cam(name, level, position)
                match = f"match {metrics.pcc(cam, reference):z.2f}" if cam.any() else "an empty map"
                maps.append((biased, cam, f"{readable(name)}: {match}"))
            if rank == "Typical":
                match = f"match {metrics.pcc(self._trial.mean_cam, reference):z.2f}"
                maps.append((biased, self._trial.mean_cam, f"{readable(MEAN_CAM)}: {match}"))
            pictures = [
                (Image.fromarray(overlay(thumbnail(x), cam, self._box)), text) for x, cam, text in maps
            ]
            yield f"{rank}: {self.explained(position)}", pictures

    def _image(self, position: int, level: float) -> np.ndarray:
        return self._photos.seen(self._bias.render(self._photos[position], level))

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
                said[f"{readable(variant)}, {self._bias.describe(level)}"] = caption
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
        titles = [self._label(position), *(textwrap.fill(readable(name), 19) for name in variants)]
        for axes, title in zip(rows[0], titles, strict=True):
            axes.set_title(title)
        return figure

    def contours(self) -> Figure:
        """A row for each model: where its map passes half its maximum, beside where it should."""
        bias, rows = self._bias, len(self._shown)
        figure = Figure(figsize=(1.55 * len(self.photos) + 0.5, 1.55 * rows + 0.8))
        columns = figure.subplots(rows, len(self.photos), squeeze=False).T
        for column, (rank, position) in zip(columns, self.photos.items(), strict=True):
            # The clean photo is pale and grey, so that only the two regions have colour and weight.
            pale = np.dstack(
                [thumbnail(self._image(position, min(bias.levels, key=abs))).mean(axis=2) / 510 + 0.5] * 3
            )
            reference = upsample(self._trial.teacher.cams[position, 0], pale.shape, self._box)
            for axes, name in zip(column, self._shown, strict=True):
                own = upsample(self._cam(name, bias.strongest, position), pale.shape, self._box)
                show(axes, np.where(own[..., None] > 0.5, pale * _TINT, pale))
                if reference.min() < 0.5 < reference.max():
                    axes.contour(reference, [0.5], colors="black", linewidths=1.4)
                if axes.get_subplotspec().is_first_col():
                    axes.set_ylabel(textwrap.fill(readable(name), 20))
            column[0].set_title(rank)
        keys = [Line2D([], [], color="black"), Line2D([], [], ls="", marker="s", ms=10, color=_TINT)]
        names = [
            "Where the original looks in the clean photo",
            f"Where this model looks ({bias.describe(bias.strongest)})",
        ]
        figure.legend(keys, names, loc="outside lower left")
        return figure


def show(axes: Axes, image: np.ndarray, corner: str = "") -> None:
    axes.imshow(image)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    box = {"facecolor": "black", "alpha": 0.65, "pad": 1.5, "lw": 0}
    axes.text(0.04, 0.04, corner, transform=axes.transAxes, color="white", va="bottom", bbox=box)
