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

from dcam.data import images
from dcam.data.dataset import UNLABELLED, Dataset
from dcam.data.example import Example
from dcam.data.photo_arrays import CHANNELS, checked_photo, rounded
from dcam.data.sources import cached
from dcam.data.writing import write_dataset
from dcam.errors import DcamError, some
from dcam.io import progress
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead

MAX_PHOTOS = 1_000_000
Label = int | str
Photo = tuple[np.ndarray, Any]
"""An image, and its label or `_NO_LABEL`."""
_NO_LABEL = object()
_TOO_MANY = f"data has over {MAX_PHOTOS:,} photos, or no end; take a part of it"


def open_arrays(data: Any, names: Sequence[str] | None) -> Dataset:
    """`names` are what the labels 0, 1 and so on stand for. Without them, a class is named by its number.

    Photos are sorted by their content, so that shuffling changes neither the split nor a resume.
    """
    with tempfile.TemporaryDirectory() as scratch:

        def store(job: tuple[int, Photo]) -> tuple[str, tuple[Label, ...] | None]:
            number, (image, label) = job
            if number >= MAX_PHOTOS:
                raise DcamError(_TOO_MANY)
            encoded = images.encode(rounded(checked_photo(image, f"image {number} of data")))
            Path(scratch, name := hashlib.sha256(encoded).hexdigest()).write_bytes(encoded)
            return name, None if label is _NO_LABEL else _labels(np.asarray(label), number, names)

        jobs = progress.counted(enumerate(_photos(data)), "Reading photos")
        distinct = set(map_ahead(store, jobs, 2 * (os.cpu_count() or 1)))
        if len({type(label) for _, labels in distinct for label in labels or ()}) > 1:
            raise DcamError("the labels of data mix names and numbers; give all as one or the other")
        records = sorted(distinct)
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
    if isinstance(data, list) and data and all(map(_is_labelled_photo, data)):
        data = tuple(zip(*data, strict=True))
    pictures, labels = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    is_odd_tuple = isinstance(data, tuple) and labels is None
    if is_odd_tuple or isinstance(pictures, dict) or not hasattr(pictures, "__len__"):
        raise DcamError(
            "data must be the path of a folder or a CSV, an array of images, (images, labels) or a "
            f"tf.data.Dataset; received {type(data).__name__}"
        )
    if len(pictures) > MAX_PHOTOS:
        raise DcamError(_TOO_MANY)
    if labels is None:
        labels = [_NO_LABEL] * len(pictures)
    elif not isinstance(labels, list | tuple):  # NumPy would turn a NaN in a list of names into a name.
        labels = np.atleast_1d(labels)
    if len(labels) != len(pictures):
        raise DcamError(f"data has {len(pictures)} images, but {len(labels)} labels")
    yield from zip(map(np.asarray, pictures), labels, strict=True)


def _is_labelled_photo(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and len(getattr(item[0], "shape", ())) > 1


def _from_dataset(data: tf.data.Dataset) -> Iterator[Photo]:
    if data.cardinality() > MAX_PHOTOS:
        raise DcamError(_TOO_MANY)
    if data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DcamError("data repeats without end; leave out its repeat()")
    parts = data.element_spec if isinstance(data.element_spec, tuple) else (data.element_spec,)
    if len(parts) > 2 or not all(isinstance(part, tf.TensorSpec) for part in parts):
        raise DcamError("data must yield images, or (images, labels); map it to one of those")
    for element in data.as_numpy_iterator():
        pictures, *rest = element if isinstance(element, tuple) else [element]
        is_grey_batch = np.ndim(pictures) == 3 and pictures.shape[2] not in CHANNELS
        if np.ndim(pictures) == 4 or is_grey_batch:
            yield from _photos((pictures, *rest) if rest else pictures)
        else:
            yield np.asarray(pictures), rest[0] if rest else _NO_LABEL


def _labels(label: np.ndarray, number: int, names: Sequence[str] | None) -> tuple[Label, ...]:
    """From a name, a number, or a row with a 1 for each class that the photo has."""
    # An array of names holds a missing one as "nan".
    if (
        label.size == 1
        and isinstance(text := label.item(), str | bytes)
        and os.fsdecode(text) not in ("", "nan")
    ):
        return (os.fsdecode(text),)
    is_whole = (
        label.dtype.kind in "buif"
        and label.ndim <= 1
        and np.array_equal(label, np.floor(np.nan_to_num(label, posinf=0) * 1.0))
    )
    if not is_whole or (label < 0).any() or (label.size > 1 and (label > 1).any()):
        raise DcamError(
            f"label {number} of data must be a name, a class number, or a row of 0 and 1; "
            f"received {some(label.ravel())}"
        )
    found = (int(label.item()),) if label.size == 1 else tuple(np.flatnonzero(label).tolist())
    if names and max(found, default=0) >= len(names):
        raise DcamError(f"label {number} of data is {max(found)}, but there are {len(names)} classes")
    return found
