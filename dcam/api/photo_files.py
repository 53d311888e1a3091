"""Explaining photos and clips into a folder of overlays, contact sheets and tables."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dcam.api.clips import BATCH_PIXELS, BATCH_SIZE, Explain, explain_clip
from dcam.api.debiased_model import DebiasedModel
from dcam.api.explanation import CaptionExplanation, Explanation
from dcam.cams.explainer import Explainer
from dcam.cams.methods import CAMS
from dcam.cams.overlay import USUAL_STYLE, OverlayStyle
from dcam.data.feeding import WHOLE, Box
from dcam.data.images import read_samples, warn_of_frames
from dcam.data.named_photos import each_read, named_photos
from dcam.data.video import Frame, frames, is_clip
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
    every: float = 0.0,
) -> tuple[list[Path], int]:
    """Returns the overlay of each file that was explained, and how many were skipped.

    `method` replaces the model's own map. With `compare`, the original model's maps of photos are drawn too.
    Of a clip, it takes a frame `every` so many seconds, or all.
    """
    if model.task == "caption" and not words_of(label or "any"):
        raise DcamError(f"--label={label}: a caption to explain needs at least one word")
    if model.task != "caption" and label is not None and label not in model.classes:
        raise DcamError(f"--label={label}: the model has no such class; it has {some(model.classes, 20)}")
    original = model.original if compare else None
    if compare and not original:
        raise DcamError("--compare needs a model that dcam debiased, with its teacher; this one has none")
    named = named_photos(paths, with_videos=not compare)
    clips = set() if compare else set(filter(is_clip, named))
    if every and not clips:
        raise DcamError("--every picks the frames of a video, but there are only photos here")
    names = _overlay_names(named, clips)
    announce_device()
    warn_of_frames(file for file in names if file not in clips)
    explain = _explaining(model, method)
    explain_before = _explaining(original, method) if original else None

    def read(file: Path) -> Any:
        if file not in clips:
            return model.feeding.rgb(read_samples(file))
        rest = (each._replace(pixels=model.feeding.rgb(each.pixels)) for each in frames(file, every))
        # Reading the first frame now lets a bad clip be skipped like a bad photo.
        return itertools.chain([next(rest)], progress.counted(rest, file.name, "frames"))

    with new_folder(out) as draft:
        writer = _Writer(model, draft, names, style, label, bool(clips))
        for files, images in _batches(each_read(names, strict, "Explaining", read), clips):
            if files[0] in clips:
                writer.add_clip(files[0], images[0], explain)
                continue
            writer.add(files, images, result := explain(images, label))
            if explain_before:
                writer.compare(files, images, explain_before(images, label or result.answers), result)
        writer.finish()
    if empty := sum(row["empty_map"] for row in writer.rows):
        progress.log.warning(
            "%d of %d maps are empty, as no cell speaks for the class; see empty_map in the CSV",
            *(empty, len(writer.rows)),
        )
    if doubted := sum(bool(row["warning"]) for row in writer.rows):
        progress.log.warning(
            "do not rely on %d of %d answers; see trust in the CSV", doubted, len(writer.rows)
        )
    overlays = [out / each for each in dict.fromkeys(row["overlay"] for row in writer.rows)]
    return overlays, len(names) - len(overlays)


def _batches(
    items: Iterable[tuple[Path, Any]], clips: Container[Path]
) -> Iterator[tuple[list[Path], list[Any]]]:
    """A clip comes alone. The same two lists are used again, so that no photo outlives its batch."""
    files: list[Path] = []
    images: list[Any] = []

    def flush() -> Iterator[tuple[list[Path], list[Any]]]:
        if files:
            yield files, images
        files.clear()
        images.clear()

    for file, image in items:
        if file in clips:
            yield from flush()
        files.append(file)
        images.append(image)
        del image
        if file in clips or len(files) == BATCH_SIZE or sum(x.size for x in images) > 3 * BATCH_PIXELS:
            yield from flush()
    yield from flush()


class _Writer:
    """Fills the folder, one batch at a time."""

    def __init__(
        self,
        model: DebiasedModel,
        folder: Path,
        names: Mapping[Path, Path],
        style: OverlayStyle,
        label: str | None,
        has_clips: bool,
    ) -> None:
        self._model, self._folder, self._names, self._style, self._label = model, folder, names, style, label
        self._sheets, self._compared = ContactSheets(folder), ContactSheets(folder, "comparison_sheet")
        self._maps: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        # A mixture has no one level. Its levels get a column each.
        self._mixed = [f"bias_level_{name}" for name in model.biases] if len(model.biases) > 1 else []
        self._boxes: list[Box] = []
        self._no_frame = dict.fromkeys(("frame", "seconds") if has_clips else ())
        self.rows: list[dict[str, Any]] = []

    def add_clip(self, file: Path, clip: Iterator[Frame], explain: Explain) -> None:
        model, target = self._model, self._place("overlays", file)
        for some_frames, result, mapped in explain_clip(
            model, explain, clip, target, self._label, self._style
        ):
            boxes = self._keep_maps([frame.pixels for frame in some_frames], result)
            for index, (number, seconds, pixels) in enumerate(some_frames):
                self.rows.append(
                    self._row(file, result, index, mapped[index]) | {"frame": number, "seconds": seconds}
                )
                if not number:
                    small = self._style.draw(thumbnail(pixels), result.cams[index], boxes[index])
                    self._sheets.add(tile(small, self._verdict(result, index), f"{file.name}, first frame"))

    def _keep_maps(self, images: list[np.ndarray], result: Explanation) -> list[Box]:
        self._boxes += (boxes := [self._model.cam_box_in(image) for image in images])
        self._maps["cams"].append(result.cams)
        if isinstance(result, CaptionExplanation):
            self._maps["word_cams"].append(result.word_cams)
        return boxes

    def add(self, files: list[Path], images: list[np.ndarray], result: Explanation) -> None:
        boxes = self._keep_maps(images, result)

        def draw(index: int) -> np.ndarray:
            picture = self._style.draw(images[index], result.cams[index], boxes[index])
            small = thumbnail(picture)
            cv2.cvtColor(picture, cv2.COLOR_RGB2BGR, dst=picture)
            self._place("overlays", files[index]).write_bytes(cv2.imencode(".png", picture)[1].data)
            return small

        for index, small in enumerate(map_ahead(draw, range(len(files)), 2)):
            self.rows.append(
                self._row(files[index], result, index, self._mapped(result, index)) | self._no_frame
            )
            note = f", map of {self._label}" if self._label else ""
            note = note if result.cams[index].any() else ", empty map"
            self._sheets.add(tile(small, self._verdict(result, index) + note, files[index].name))
        if isinstance(result, CaptionExplanation):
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
            tiles = [tile(small, file.name, f"maps of {self._mapped(after, index)}")]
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
        write_arrays(self._folder / "cams.npz", {**maps, "files": [row["file"] for row in self.rows]})
        write_csv(
            self._folder / "explanations.csv", list(self.rows[0]), (list(x.values()) for x in self.rows)
        )

    def _place(self, kind: str, file: Path) -> Path:
        target = self._folder / kind / self._names[file]
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _mapped(self, result: Explanation, index: int) -> str:
        return self._label or result.name(result.answers[index], self._model.classes)

    def _verdict(self, result: Explanation, index: int) -> str:
        return result.said(index, self._model.classes) + (" (not trusted)" if result.warning(index) else "")

    def _row(self, file: Path, result: Explanation, index: int, mapped: str) -> dict[str, Any]:
        model, levels = self._model, [None] * max(1, len(self._model.biases))
        if result.bias_levels is not None:
            levels = result.bias_levels[index].ravel().tolist()
        row = {
            "file": str(file),
            **result.columns(index, model.classes),
            "explained_label": " ".join(result.words[index])
            if isinstance(result, CaptionExplanation)
            else mapped,
            "bias_level": None if self._mixed else levels[0],
            "overlay": ("overlays" / self._names[file]).as_posix(),
            **dict(zip(self._mixed, levels, strict=False)),
        }
        if model.task == "multi_label":
            row["labels"] = ";".join(np.array(model.classes)[result.probabilities[index] > 0.5])
        trust = None if result.trust is None else float(result.trust[index])
        return row | {
            "empty_map": not result.cams[index].any(),
            "trust": trust,
            "warning": result.warning(index),
        }


def _explaining(model: DebiasedModel, method: str | None) -> Explain:
    if method is None:
        return model.explain
    check_choice("method", method, CAMS)
    classifier = Classifier(model.classifier, model.resized([]), regresses=model.task == "regression")
    explainer = Explainer(classifier, model.mapped_part, method=method)

    def explain(images: list[np.ndarray], classes: Any) -> Explanation:
        result = model.explain(images)
        asked = result.answers if classes is None else classes
        numbers = class_numbers(asked, len(images), len(model.classes), model.classes)
        return dataclasses.replace(result, cams=explainer(model.resized(images), numbers))

    return explain


def _overlay_names(photos: Mapping[Path, Path], clips: Container[Path]) -> dict[Path, Path]:
    """For each photo, a place for its picture that mirrors its folder and that no other takes."""
    names, taken = {}, collections.Counter[str]()
    for file, relative in photos.items():
        suffix = ".mp4" if file in clips else ".png"
        name = wanted = _ending_in(relative, suffix)
        while taken[str(name).casefold()]:
            taken[str(wanted).casefold()] += 1
            name = _ending_in(relative, f"_{taken[str(wanted).casefold()]}{suffix}")
        taken[str(name).casefold()] += 1
        names[file] = name
    return names


def _ending_in(photo: Path, ending: str) -> Path:
    """The stem is cut short where the name would pass the 255 bytes that file systems allow."""
    stem = photo.stem
    while len(os.fsencode(stem + ending)) > 255:
        stem = stem[:-1]
    return photo.with_name(stem + ending)
