"""Explaining photo files into a folder of overlays, contact sheets and tables."""

import collections
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dcam import progress
from dcam.data.folders import find_photos
from dcam.data.images import read_image
from dcam.errors import DcamError, some
from dcam.explaining.contact_sheet import ContactSheets
from dcam.models.debiased_model import DebiasedModel
from dcam.parallel import map_ahead
from dcam.report.style import overlay
from dcam.storage import new_folder, write_arrays
from dcam.tables import write_csv

_BATCH_SIZE = 8  # Photos are held at full size, for their overlays.
_HEADER = ("file", "label", "probability", "explained_label", "bias_level", "overlay")


def explain_files(
    model: DebiasedModel, paths: Sequence[Path], out: Path, label: str | None, strict: bool
) -> tuple[int, int]:
    """Returns how many photos were explained, and how many skipped."""
    if label is not None and label not in model.classes:
        raise DcamError(f"--label={label}: the model has no such class; it has {some(model.classes, 20)}")
    files = _overlay_names(paths)
    if not files:
        raise DcamError(f"{some(paths)}: no photos found")
    rows, cams = [], []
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
            picture, target = Image.fromarray(overlay(pixels, cam)), draft / files[file]
            target.parent.mkdir(parents=True, exist_ok=True)
            picture.save(target, compress_level=1)
            return picture

        while batch := list(itertools.islice(readable, _BATCH_SIZE)):
            result = model.explain([pixels for _, pixels in batch], label)
            cams.append(result.cams)
            for index, picture in enumerate(map_ahead(draw, zip(batch, result.cams, strict=True), 2)):
                file, scores = batch[index][0], result.probabilities[index]
                top, probability = model.classes[scores.argmax()], float(scores.max())
                levels = [None] * len(model.biases)
                if result.bias_levels is not None:
                    levels = result.bias_levels[index].ravel().tolist()
                level, others = (None, levels) if mixed else (levels[0], [])
                rows.append(
                    (str(file), top, probability, label or top, level, files[file].as_posix(), *others)
                )
                note = f", map of {label}" if label else ""
                sheets.add(picture, file.name, f"{top} {probability:.0%}{note}")
        if not rows:
            raise DcamError(f"{some(paths)}: none of the {len(files)} photos can be read")
        sheets.flush()
        write_arrays(draft / "cams.npz", {"cams": np.concatenate(cams), "files": [row[0] for row in rows]})
        write_csv(draft / "explanations.csv", [*_HEADER, *mixed], rows)
    return len(rows), len(files) - len(rows)


def _overlay_names(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each photo once, with a place for its overlay that mirrors its folder and that no other takes."""
    names: dict[Path, Path] = {}
    seen, taken = set(), collections.Counter[str]()
    for path in paths:
        for file in find_photos(path) if path.is_dir() else [path]:
            if (absolute := os.path.abspath(file)) not in seen:
                seen.add(absolute)
                name = wanted = (file.relative_to(path) if file != path else Path(file.name)).with_suffix(
                    ".png"
                )
                while taken[str(name).casefold()]:
                    taken[str(wanted).casefold()] += 1
                    name = wanted.with_stem(f"{wanted.stem}_{taken[str(wanted).casefold()]}")
                taken[str(name).casefold()] += 1
                names[file] = "overlays" / name
    return names
