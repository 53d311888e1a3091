"""A few of the user's photos, from which dcam finds out how their model is fed."""

import dataclasses
import io
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dcam.data.dataset import Dataset, Photos
from dcam.data.imagenet import NAMES
from dcam.data.images import is_video, read_samples, wide_extent
from dcam.data.named_photos import named_photos
from dcam.data.value_range import Extent
from dcam.data.video import frames
from dcam.errors import DcamError

_GREY = np.full((1, 1, 3), 128, np.uint8)


@dataclasses.dataclass(frozen=True)
class PhotoSample:
    """Photos in a random order, which are read only when they are needed."""

    read: Callable[[int], np.ndarray]
    """Returns the RGB or RGBA photo at a position."""
    labels: Sequence[Sequence[str]]
    """Each photo's classes."""
    classes: Sequence[str] = ()
    """Their usual order. Empty if the photos have no labels."""
    extent: Extent | None = None
    """That of all the 16-bit photos in the set that they come from."""
    is_tentative: bool = False
    """Whether the labels are only the names of folders, which need not be classes."""

    @classmethod
    def of_photos(cls, photos: Photos, dataset: Dataset) -> "PhotoSample":
        classes = dataset.classes
        photos = photos.take(np.random.default_rng(0).permutation(len(photos)))
        labels = [[classes[number] for number in row if number >= 0] for row in photos.labels]
        return cls(
            lambda n: read_samples(io.BytesIO(photos.stored(n).image)), labels, classes, dataset.extent
        )

    @classmethod
    def of_files(cls, paths: Sequence[Path]) -> "PhotoSample":
        """Each photo's folder is tried as its class."""
        files = list(named_photos(paths, with_videos=True)) if paths else []
        files = [files[number] for number in np.random.default_rng(0).permutation(len(files))]
        names = [unicodedata.normalize("NFC", file.absolute().parent.name) for file in files]

        def read(position: int) -> np.ndarray:
            try:
                if is_video(file := files[position]):  # Its first frame may be black.
                    return list(itertools.islice(frames(file, every=1), 2))[-1].pixels
                return read_samples(file)
            except DcamError:  # The command reports a bad file when its turn comes.
                return _GREY

        return cls(
            read, [[name] for name in names], sorted(set(names)), wide_extent(files), is_tentative=True
        )

    def __len__(self) -> int:
        return len(self.labels)

    def truth(self, classes: Sequence[str]) -> np.ndarray | None:
        """(photos, classes) booleans, or None unless the photos are of two or more of `classes` alone."""
        own = {name: name if name in classes else NAMES.get(name, name) for name in self.classes}
        if len(own) < 2 or not set(own.values()) <= set(classes):
            return None
        numbers = {name: classes.index(own[name]) for name in own}
        truth = np.zeros((len(self), len(classes)), bool)
        for row, labels in zip(truth, self.labels, strict=True):
            row[[numbers[label] for label in labels]] = True
        return truth
