"""Photos in memory as a prepared dataset: an array, `(images, labels)` or a `tf.data.Dataset`."""

import hashlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dcam import progress
from dcam.data import images
from dcam.data.dataset import UNLABELLED, Dataset
from dcam.data.example import Example
from dcam.data.sources import cached
from dcam.data.writing import write_dataset
from dcam.errors import DcamError, some
from dcam.parallel import map_ahead
from dcam.storage import digest

MAX_PHOTOS = 1_000_000
Label = int | str
Photo = tuple[np.ndarray, Any]
"""An image and its label, or None."""


def open_arrays(data: Any, names: Sequence[str] | None) -> Dataset:
    """`names` are what the labels 0, 1 and so on stand for. Without them, a class is named by its number.

    Photos are sorted by their content, so that shuffling changes neither the split nor a resume.
    """
    with tempfile.TemporaryDirectory() as scratch:

        def store(job: tuple[int, Photo]) -> tuple[str, tuple[Label, ...] | None]:
            number, (image, label) = job
            encoded = images.stored_pixels(_checked(image, number))
            Path(scratch, name := hashlib.sha256(encoded).hexdigest()).write_bytes(encoded)
            return name, None if label is None else _labels(np.asarray(label), number, names)

        jobs = progress.counted(enumerate(_photos(data)), "Reading photos")
        records = sorted(set(map_ahead(store, jobs, 2 * (os.cpu_count() or 1))))
        if not records:
            raise DcamError("data holds no photos")
        present = sorted({label for _, labels in records for label in labels or ()})
        classes = [names[each] if names and isinstance(each, int) else str(each) for each in present]
        task = "single_label" if all(len(labels or ()) == 1 for _, labels in records) else "multi_label"
        if records[0][1] is None:
            task = UNLABELLED
        elif len(classes) < 2:
            raise DcamError(f"data has only the labels [{some(classes)}]; give two classes, or no labels")
        places = {label: place for place, label in enumerate(present)}

        def example(name: str, labels: tuple[Label, ...] | None) -> tuple[None, Example]:
            numbers = tuple(places[label] for label in labels or ())
            return None, Example(name[:12], numbers, Path(scratch, name).read_bytes())

        def write(out: Path) -> Dataset:
            examples = itertools.starmap(example, records)
            return write_dataset(out, examples, name="arrays", classes=classes, task=task)

        return cached(digest(records, classes)[:24], write, strict=False)


def _photos(data: Any) -> Iterator[Photo]:
    if isinstance(data, tf.data.Dataset):
        yield from _from_dataset(data)
        return
    pictures, labels = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    is_odd_tuple = isinstance(data, tuple) and labels is None
    if is_odd_tuple or isinstance(pictures, dict) or not hasattr(pictures, "__len__"):
        raise DcamError(
            "data must be the path of a folder or a CSV, an array of images, (images, labels) or a "
            f"tf.data.Dataset; received {type(data).__name__}"
        )
    if labels is not None and np.shape(labels)[:1] != (len(pictures),):
        raise DcamError(f"data has {len(pictures)} images, but labels of shape {np.shape(labels)}")
    yield from zip(
        map(np.asarray, pictures),
        [None] * len(pictures) if labels is None else np.asarray(labels),
        strict=True,
    )


def _from_dataset(data: tf.data.Dataset) -> Iterator[Photo]:
    if data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DcamError("data repeats without end; leave out its repeat()")
    parts = data.element_spec if isinstance(data.element_spec, tuple) else (data.element_spec,)
    if len(parts) > 2 or not all(isinstance(part, tf.TensorSpec) for part in parts):
        raise DcamError("data must yield images, or (images, labels); map it to one of those")
    for element in data.as_numpy_iterator():
        pictures, *rest = element if isinstance(element, tuple) else [element]
        labels = rest[0] if rest else None
        if np.ndim(pictures) == 4:
            yield from _photos(pictures if labels is None else (pictures, labels))
        else:
            yield np.asarray(pictures), labels


def _checked(image: np.ndarray, number: int) -> np.ndarray:
    if number >= MAX_PHOTOS:
        raise DcamError(f"data has over {MAX_PHOTOS:,} photos, or no end; take a part of it")
    image = images.as_photo(image, f"image {number} of data")
    if image.size > 3 * images.MAX_PIXELS:
        raise DcamError(f"image {number} of data is larger than {images.MAX_PIXELS // 10**6} megapixels")
    return image


def _labels(label: np.ndarray, number: int, names: Sequence[str] | None) -> tuple[Label, ...]:
    """From a name, a number, or a row with a 1 for each class that the photo has."""
    if label.size == 1 and isinstance(text := label.item(), str | bytes):
        return (os.fsdecode(text),)
    is_whole = label.dtype.kind in "buif" and label.ndim <= 1 and (label.astype(float) % 1 == 0).all()
    if not is_whole or (label < 0).any() or (label.size > 1 and (label > 1).any()):
        raise DcamError(
            f"label {number} of data must be a name, a class number, or a row of 0 and 1; "
            f"received {some(label.ravel())}"
        )
    found = (int(label.item()),) if label.size == 1 else tuple(np.flatnonzero(label).tolist())
    if names and max(found, default=0) >= len(names):
        raise DcamError(f"label {number} of data is {max(found)}, but there are {len(names)} classes")
    return found
