"""Explaining photo files into a folder of overlays, contact sheets and tables."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dcam import progress
from dcam.api.debiased_model import CaptionExplanation, DebiasedModel, Explanation
from dcam.cams.explainer import Explainer
from dcam.cams.methods import CAMS
from dcam.data.folders import find_photos
from dcam.data.images import read_image
from dcam.data.vocabulary import words_of
from dcam.devices import announce_device
from dcam.errors import DcamError, check_choice, some
from dcam.models.class_numbers import class_numbers
from dcam.models.classifier import Classifier
from dcam.models.grid import WHOLE
from dcam.parallel import map_ahead
from dcam.report.contact_sheet import ContactSheets
from dcam.report.style import overlay
from dcam.storage import new_folder, write_arrays
from dcam.tables import write_csv

_BATCH_SIZE = 8  # Photos are held at full size, for their overlays.
_HEADER = ("file", "label", "probability", "explained_label", "bias_level", "overlay")


def explain_files(
    model: DebiasedModel,
    paths: Sequence[Path],
    out: Path,
    label: str | None,
    strict: bool,
    method: str | None = None,
) -> tuple[int, int]:
    """Returns how many photos were explained, and how many skipped. `method` replaces the model's own map."""
    if model.task == "caption" and not words_of(label or "any"):
        raise DcamError(f"--label={label}: a caption to explain needs at least one word")
    if model.task != "caption" and label is not None and label not in model.classes:
        raise DcamError(f"--label={label}: the model has no such class; it has {some(model.classes, 20)}")
    files = _overlay_names(paths)
    if not files:
        raise DcamError(f"{some(paths)}: no photos found")
    announce_device()
    box, explain = model.cam_box, _explaining(model, label, method)
    rows, arrays = [], collections.defaultdict(list)
    # A mixture has no one level. Its levels get a column each.
    mixed = [f"bias_level_{name}" for name in model.biases] if len(model.biases) > 1 else []

    def read(file: Path) -> tuple[Path, np.ndarray] | None:
        try:
            return file, read_image(file)
        except DcamError as error:
            if strict or len(files) == 1:
                raise
            progress.log.warning("skipped %s", error)
            return None
        finally:
            bar.update()

    with new_folder(out) as draft, progress.bar("Explaining", len(files)) as bar:
        sheets, readable = ContactSheets(draft), filter(None, map_ahead(read, files, 2))

        def draw(job: tuple[tuple[Path, np.ndarray], np.ndarray]) -> Image.Image:
            (file, pixels), cam = job
            picture, target = Image.fromarray(overlay(pixels, cam, box)), draft / files[file]
            target.parent.mkdir(parents=True, exist_ok=True)
            picture.save(target, compress_level=1)
            return picture

        while batch := list(itertools.islice(readable, _BATCH_SIZE)):
            result = explain([pixels for _, pixels in batch])
            arrays["cams"].append(result.cams)
            if isinstance(result, CaptionExplanation):
                arrays["word_cams"].append(result.word_cams)
            for index, picture in enumerate(map_ahead(draw, zip(batch, result.cams, strict=True), 2)):
                file, pixels = batch[index]
                top, probability, explained, present = _verdict(model, result, index, label)
                if isinstance(result, CaptionExplanation):
                    target = draft.joinpath("words", *files[file].parts[1:])
                    target.parent.mkdir(parents=True, exist_ok=True)
                    sheets.of_words(pixels, result.words[index], result.word_cams[index], box).save(target)
                levels = [None] * max(1, len(model.biases))
                if result.bias_levels is not None:
                    levels = result.bias_levels[index].ravel().tolist()
                level, others = (None, levels) if mixed else (levels[0], [])
                rows.append(
                    (str(file), top, probability, explained, level, files[file].as_posix(), *others, *present)
                )
                note = f", map of {label}" if label else ""
                sheets.add(picture, file.name, f"{top} {probability:.0%}{note}")
        if not rows:
            raise DcamError(f"{some(paths)}: none of the {len(files)} photos can be read")
        sheets.flush()
        maps = {name: np.concatenate(parts) for name, parts in arrays.items()}
        maps |= {} if box == WHOLE else {"cam_box": np.array(box)}
        write_arrays(draft / "cams.npz", {**maps, "files": [row[0] for row in rows]})
        write_csv(
            draft / "explanations.csv", [*_HEADER, *mixed, *["labels"] * (model.task == "multi_label")], rows
        )
    return len(rows), len(files) - len(rows)


def _explaining(
    model: DebiasedModel, label: str | None, method: str | None
) -> Callable[[list[np.ndarray]], Explanation]:
    if method is None:
        owner = model.keras_model if model.mapped_part == "tail" else model.keras_model.get_layer("head")
        progress.log.info(
            "Map       the model's own, of %s", owner.get_layer(model.mapped_part).operations[-1].name
        )
        return lambda images: model.explain(images, label)
    check_choice("method", method, CAMS)
    explainer = Explainer(Classifier(model.classifier, model.resized([])), model.mapped_part, method=method)

    def explain(images: list[np.ndarray]) -> Explanation:
        numbers = class_numbers(label, len(images), len(model.classes), model.classes)
        return dataclasses.replace(model.explain(images), cams=explainer(model.resized(images), numbers))

    return explain


def _verdict(
    model: DebiasedModel, result: Explanation, index: int, label: str | None
) -> tuple[str, float, str, list[str]]:
    """A photo's label, its probability, the label that is mapped and, if it may have several, all."""
    scores = result.probabilities[index]
    if isinstance(result, CaptionExplanation):
        return result.captions[index], float(scores[scores > 0].prod()), " ".join(result.words[index]), []
    top = model.classes[scores.argmax()]
    present = ";".join(name for name, score in zip(model.classes, scores, strict=True) if score > 0.5)
    return top, float(scores.max()), label or top, [present] * (model.task == "multi_label")


def _overlay_names(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each photo once, with a place for its overlay that mirrors its folder and that no other takes."""
    names: dict[Path, Path] = {}
    seen, taken = set(), collections.Counter[str]()
    for path in paths:
        for file in find_photos(path) if path.is_dir() else [path]:
            if (absolute := os.path.abspath(file)) not in seen:
                seen.add(absolute)
                relative = file.relative_to(path) if file != path else Path(file.name)
                name = wanted = _png_name(relative, "")
                while taken[str(name).casefold()]:
                    taken[str(wanted).casefold()] += 1
                    name = _png_name(relative, f"_{taken[str(wanted).casefold()]}")
                taken[str(name).casefold()] += 1
                names[file] = "overlays" / name
    return names


def _png_name(photo: Path, mark: str) -> Path:
    """The stem is cut short where the name would pass the 255 bytes that file systems allow."""
    stem, ending = photo.stem, f"{mark}.png"
    while len(os.fsencode(stem + ending)) > 255:
        stem = stem[:-1]
    return photo.with_name(stem + ending)
