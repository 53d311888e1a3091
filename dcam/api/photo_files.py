"""Explaining photo files into a folder of overlays, contact sheets and tables."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dcam.api.debiased_model import DebiasedModel
from dcam.api.explanation import CaptionExplanation, Explanation
from dcam.cams.explainer import Explainer
from dcam.cams.methods import CAMS
from dcam.cams.overlay import USUAL_STYLE, OverlayStyle
from dcam.data.feeding import WHOLE, Box
from dcam.data.named_photos import named_photos, readable
from dcam.data.vocabulary import words_of
from dcam.errors import DcamError, check_choice, some
from dcam.graph.class_numbers import class_numbers
from dcam.graph.classifier import Classifier
from dcam.io import progress
from dcam.io.devices import announce_device, true_float32
from dcam.io.files import write_arrays
from dcam.io.parallel import map_ahead
from dcam.io.storage import new_folder
from dcam.io.tables import write_csv
from dcam.report.contact_sheet import ContactSheets, sheet, thumbnail, tile, word_sheet

# Photos are held at full size for their overlays, so a batch ends at either limit.
_BATCH_SIZE, _BATCH_PIXELS = 8, 10_000_000
_HEADER = ("file", "label", "probability", "explained_label", "bias_level", "overlay")
Explain = Callable[[list[np.ndarray], Any], Explanation]
"""Takes images, and the class of all or of each; None for the predicted."""


@true_float32()
def explain_files(
    model: DebiasedModel,
    paths: Sequence[Path],
    out: Path,
    label: str | None,
    strict: bool,
    method: str | None = None,
    style: OverlayStyle = USUAL_STYLE,
    compare: bool = False,
) -> tuple[int, int]:
    """Returns how many photos were explained, and how many skipped.

    `method` replaces the model's own map. With `compare`, the original model's maps are drawn too.
    """
    if model.task == "caption" and not words_of(label or "any"):
        raise DcamError(f"--label={label}: a caption to explain needs at least one word")
    if model.task != "caption" and label is not None and label not in model.classes:
        raise DcamError(f"--label={label}: the model has no such class; it has {some(model.classes, 20)}")
    original = model.original if compare else None
    if compare and not original:
        raise DcamError("--compare needs a model that dcam debiased, with its teacher; this one has none")
    names = _png_names(named_photos(paths))
    announce_device()
    explain = _explaining(model, method)
    explain_before = _explaining(original, method) if original else None
    with new_folder(out) as draft:
        writer = _Writer(model, draft, names, style, label)
        for files, images in _batches(readable(names, strict, "Explaining", model.feeding)):
            result = explain(images, label)
            writer.add(files, images, result)
            if explain_before:
                writer.compare(files, images, explain_before(images, _mapped(result, label)), result)
        writer.finish()
    if empty := sum(row[-3] for row in writer.rows):
        progress.log.warning(
            "%d of %d maps are empty, as no cell speaks for the class; see empty_map in the CSV",
            *(empty, len(writer.rows)),
        )
    if doubted := sum(bool(row[-1]) for row in writer.rows):
        progress.log.warning(
            "do not rely on %d of %d answers; see trust in the CSV", doubted, len(writer.rows)
        )
    return len(writer.rows), len(names) - len(writer.rows)


def _batches(photos: Iterable[tuple[Path, np.ndarray]]) -> Iterator[tuple[list[Path], list[np.ndarray]]]:
    """The same two lists are emptied and filled again, so that no photo outlives its batch."""
    files: list[Path] = []
    images: list[np.ndarray] = []
    for file, image in photos:
        files.append(file)
        images.append(image)
        del image
        if len(files) == _BATCH_SIZE or sum(each.size for each in images) > 3 * _BATCH_PIXELS:
            yield files, images
            files.clear()
            images.clear()
    if files:
        yield files, images


def _mapped(result: Explanation, label: str | None) -> Any:
    """What the result's maps are of, in the form that `explain` takes."""
    if label:
        return label
    return result.captions if isinstance(result, CaptionExplanation) else result.probabilities.argmax(axis=1)


class _Writer:
    """Fills the folder, one batch at a time."""

    def __init__(
        self,
        model: DebiasedModel,
        folder: Path,
        names: Mapping[Path, Path],
        style: OverlayStyle,
        label: str | None,
    ) -> None:
        self._model, self._folder, self._names, self._style, self._label = model, folder, names, style, label
        self._sheets, self._compared = ContactSheets(folder), ContactSheets(folder, "comparison_sheet")
        self._maps: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        # A mixture has no one level. Its levels get a column each.
        self._mixed = [f"bias_level_{name}" for name in model.biases] if len(model.biases) > 1 else []
        self._boxes: list[Box] = []
        self.rows: list[tuple[Any, ...]] = []

    def add(self, files: list[Path], images: list[np.ndarray], result: Explanation) -> None:
        boxes = [self._model.cam_box_in(image) for image in images]
        self._boxes += boxes

        def draw(index: int) -> np.ndarray:
            picture = self._style.draw(images[index], result.cams[index], boxes[index])
            small = thumbnail(picture)
            cv2.cvtColor(picture, cv2.COLOR_RGB2BGR, dst=picture)
            self._place("overlays", files[index]).write_bytes(cv2.imencode(".png", picture)[1].data)
            return small

        self._maps["cams"].append(result.cams)
        for index, small in enumerate(map_ahead(draw, range(len(files)), 2)):
            self.rows.append(self._row(files[index], result, index))
            note = f", map of {self._label}" if self._label else ""
            note = note if result.cams[index].any() else ", empty map"
            self._sheets.add(tile(small, self._verdict(result, index) + note, files[index].name))
        if isinstance(result, CaptionExplanation):
            self._maps["word_cams"].append(result.word_cams)
            for file, image, box, words, cams in zip(
                files, images, boxes, result.words, result.word_cams, strict=True
            ):
                word_sheet(image, words, cams, box, self._style).save(self._place("words", file))

    def compare(
        self, files: list[Path], images: list[np.ndarray], before: Explanation, after: Explanation
    ) -> None:
        self._maps["original_cams"].append(before.cams)
        for index, file in enumerate(files):
            small = thumbnail(images[index])
            mapped = self._label or after.verdict(index, self._model.classes)[0]
            tiles = [tile(small, file.name, f"maps of {mapped}")]
            for name, result in (("original", before), ("debiased", after)):
                picture = self._style.draw(small, result.cams[index], self._model.cam_box_in(small))
                tiles.append(tile(picture, self._verdict(result, index), name))
            sheet(tiles).save(self._place("comparisons", file))
            for each in tiles:
                self._compared.add(each)

    def finish(self) -> None:
        self._sheets.flush()
        self._compared.flush()
        maps = {name: np.concatenate(parts) for name, parts in self._maps.items()}
        if self._model.feeding.crop:
            maps["cam_box"] = np.array(self._boxes)
        elif self._model.cam_box != WHOLE:
            maps["cam_box"] = np.array(self._model.cam_box)
        write_arrays(self._folder / "cams.npz", {**maps, "files": [row[0] for row in self.rows]})
        labels = ["labels"] if self._model.task == "multi_label" else []
        header = [*_HEADER, *self._mixed, *labels, "empty_map", "trust", "warning"]
        write_csv(self._folder / "explanations.csv", header, self.rows)

    def _place(self, kind: str, file: Path) -> Path:
        target = self._folder / kind / self._names[file]
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _verdict(self, result: Explanation, index: int) -> str:
        label, probability = result.verdict(index, self._model.classes)
        return f"{label} {probability:.0%}" + (" (not trusted)" if result.warning(index) else "")

    def _row(self, file: Path, result: Explanation, index: int) -> tuple[Any, ...]:
        model = self._model
        top, probability = result.verdict(index, model.classes)
        explained = (
            " ".join(result.words[index]) if isinstance(result, CaptionExplanation) else self._label or top
        )
        levels = [None] * max(1, len(model.biases))
        if result.bias_levels is not None:
            levels = result.bias_levels[index].ravel().tolist()
        level, more = (None, levels) if self._mixed else (levels[0], [])
        overlay = ("overlays" / self._names[file]).as_posix()
        row = (str(file), top, probability, explained, level, overlay, *more)
        if model.task == "multi_label":
            row = (*row, ";".join(np.array(model.classes)[result.probabilities[index] > 0.5]))
        trust = None if result.trust is None else float(result.trust[index])
        return (*row, not result.cams[index].any(), trust, result.warning(index))


def _explaining(model: DebiasedModel, method: str | None) -> Explain:
    if method is None:
        return model.explain
    check_choice("method", method, CAMS)
    explainer = Explainer(Classifier(model.classifier, model.resized([])), model.mapped_part, method=method)

    def explain(images: list[np.ndarray], classes: Any) -> Explanation:
        numbers = class_numbers(classes, len(images), len(model.classes), model.classes)
        return dataclasses.replace(model.explain(images), cams=explainer(model.resized(images), numbers))

    return explain


def _png_names(photos: Mapping[Path, Path]) -> dict[Path, Path]:
    """For each photo, a place for its picture that mirrors its folder and that no other takes."""
    names, taken = {}, collections.Counter[str]()
    for file, relative in photos.items():
        name = wanted = _png_name(relative, "")
        while taken[str(name).casefold()]:
            taken[str(wanted).casefold()] += 1
            name = _png_name(relative, f"_{taken[str(wanted).casefold()]}")
        taken[str(name).casefold()] += 1
        names[file] = name
    return names


def _png_name(photo: Path, mark: str) -> Path:
    """The stem is cut short where the name would pass the 255 bytes that file systems allow."""
    stem, ending = photo.stem, f"{mark}.png"
    while len(os.fsencode(stem + ending)) > 255:
        stem = stem[:-1]
    return photo.with_name(stem + ending)
