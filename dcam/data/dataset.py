"""Reading a prepared dataset: a manifest and TFRecord shards."""

import dataclasses
import functools
import hashlib
import posixpath
import struct
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from dcam.data.example import Example
from dcam.data.feeding import BUILT_IN, Feeding, Size
from dcam.data.images import content_digest
from dcam.data.value_range import Extent
from dcam.data.working_copies import working_copy
from dcam.errors import DcamError
from dcam.io.files import read_versioned
from dcam.io.parallel import map_ahead

MANIFEST = "manifest.json"
# Version 2 adds captions, 3 groups and unlabelled photos, and 4 boxes and photos kept as they came.
FORMAT, VERSION = "dcam-dataset", 4

UNLABELLED = "unlabelled"
RANDOM_FRAMES = "The split is random. Neighbouring frames are near-duplicates, so it flatters every model."
BY_DAY = "The split is by day: no wearer's day is on both sides."
BY_CAMERA = "The split is by camera: no camera is on both sides."
# These notes mark NTCIR-12 and TransAttr as any release prepared them, so their wording must stay.
_FRAME_NOTES = (RANDOM_FRAMES, BY_DAY, BY_CAMERA)


class _Shard(TypedDict):
    file: str
    sha256: str


class _Split(TypedDict):
    count: int
    class_counts: list[int]
    shards: list[_Shard]


class _Bias(TypedDict):
    name: str
    levels: list[float]


class _Bundle(TypedDict):
    bias: _Bias
    cam_size: list[int]
    method: str
    backbone: str | None


class _Manifest(TypedDict):
    name: str
    task: Literal["single_label", "multi_label", "caption", "unlabelled"]
    classes: list[str]
    splits: dict[str, _Split]
    split_seed: int | None
    fingerprint: str
    skipped: list[str]
    note: NotRequired[str]
    remarks: NotRequired[list[str]]
    extent: NotRequired[tuple[int, int]]
    bundle: NotRequired[_Bundle]


@dataclasses.dataclass(frozen=True, eq=False)
class Photos:
    """Some records of a dataset. Only their places and labels are in memory."""

    key: str
    """Identifies the split that they come from, by content."""
    shards: tuple[Path, ...]
    places: np.ndarray
    """(N, 3): each record's shard, offset and length."""
    labels: np.ndarray
    """(N, most labels on a photo), padded with -1."""
    numbers: np.ndarray
    """Each record's position in its split."""
    captions: np.ndarray
    """(N,) strings: each photo's captions, one a line."""
    groups: np.ndarray | None = None
    """(N,) strings, if the photos come in groups that are not independent."""
    words: np.ndarray | None = None
    """(N, references, steps): the captions in a model's vocabulary. `labels` is then 0 for each reference."""
    feeding: Feeding = BUILT_IN
    size: Size = (0, 0)
    """How the model that they are for is fed, and at which size."""

    @property
    def targets(self) -> np.ndarray:
        """What a model is trained to say, and what its maps explain."""
        return self.labels if self.words is None else self.words

    @property
    def group_names(self) -> list[str]:
        return [""] * len(self) if self.groups is None else self.groups.tolist()

    @functools.cached_property
    def digests(self) -> list[str]:
        """Identical photos share one."""
        return list(
            map_ahead(lambda position: content_digest(self.stored(position).image), range(len(self)), 32)
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> Example:
        """The record, with working copies of its photos."""
        example = self.stored(position)
        image, *degraded = (
            working_copy(x, self.feeding, self.size) for x in (example.image, *example.degraded)
        )
        return dataclasses.replace(example, image=image, degraded=tuple(degraded))

    def fed(self, image: np.ndarray) -> np.ndarray:
        """One of these photos, clean or biased, as the model takes it."""
        return self.feeding.pixels(image, self.size)

    def seen(self, image: np.ndarray) -> np.ndarray:
        """The part of it that the model gets, at the photo's own resolution."""
        return self.feeding.seen(image, self.size)

    def stored(self, position: int) -> Example:
        shard, offset, length = self.places[position]
        with self.shards[shard].open("rb") as file:
            file.seek(offset)
            return Example.parse(file.read(length))

    def take(self, positions: np.ndarray) -> "Photos":
        arrays = {name: a[positions] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        return dataclasses.replace(self, **arrays)


class Dataset:
    """A prepared dataset's folder. A split is checked and indexed when it is first asked for."""

    def __init__(self, folder: Path, cache_entry: object = None) -> None:
        self.folder = folder
        self.cache_entry = cache_entry
        """If it lies in the cache, this keeps it there."""
        self.manifest: dict[str, Any] = read_versioned(folder / MANIFEST, FORMAT, VERSION, _Manifest)
        self.name: str = self.manifest["name"]
        self.task: str = self.manifest["task"]
        self.classes: list[str] = self.manifest["classes"]
        self.fingerprint: str = self.manifest["fingerprint"]
        self.counts: dict[str, int] = {name: part["count"] for name, part in self.manifest["splits"].items()}
        self.bundle: dict[str, Any] = self.manifest.get("bundle", {})
        """How a privacy bundle was made. Empty for any other dataset."""
        self.remarks: list[str] = self.manifest.get("remarks", [])
        """What the reader of any result on it must know."""
        extent = self.manifest.get("extent")
        self.extent: Extent | None = (min(extent), max(extent)) if extent else None
        """That of its 16-bit photos, if it has any."""
        self.has_labels = self.task != UNLABELLED
        self.is_degraded = bool(self.bundle or self.manifest.get("paired"))
        """Whether it brings degraded photos of its own, so that no bias needs to be simulated."""
        self.groups_by_folder = self.manifest.get("note") in _FRAME_NOTES
        """Whether the photos of each folder, a wearer's day or a camera, are a group."""
        self.links_copies = True
        """Whether a split keeps identical photos together. A run that began without that turns it off."""
        self._indexed: dict[tuple[str, ...], Photos] = {}
        if "test" not in self.counts or min(self.counts.values()) < 1:
            raise self._damage("it lacks the train or the test split")
        if any(len(part["class_counts"]) != len(self.classes) for part in self.manifest["splits"].values()):
            raise self._damage(f"it names {len(self.classes)} classes, but its splits count another number")

    def _damage(self, cause: str) -> DcamError:
        return DcamError(f"{self.folder / MANIFEST}: damaged; {cause}")

    def split(self, *names: str) -> Photos:
        if names not in self._indexed:
            self._indexed[names] = self._index(names)
        return self._indexed[names]

    def _index(self, names: tuple[str, ...]) -> Photos:
        """Indexes one or more splits, checking each shard against the manifest on the way."""
        shards, places, labels, captions, groups = [], [], [], [], []
        listed = [shard for name in names for shard in self.manifest["splits"][name]["shards"]]
        for number, shard in enumerate(listed):
            path = self.folder / Path(shard["file"]).name
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != shard["sha256"]:
                    raise DcamError(f"{path}: damaged (its checksum differs); prepare the dataset again")
                file.seek(0)
                while header := file.read(12):  # The length and its CRC; the data's CRC follows the data.
                    (length,) = struct.unpack("<Q", header[:8])
                    places.append((number, file.tell(), length))
                    example = Example.parse(file.read(length + 4)[:length])
                    labels.append(example.labels)
                    captions.append("\n".join(example.captions))
                    groups.append(posixpath.dirname(example.name) if self.groups_by_folder else example.group)
            shards.append(path)
        if len(labels) != sum(self.counts[name] for name in names) or not labels:
            raise self._damage(f"its count of {' and '.join(names)} photos is not that of the shards")
        if max((label for some in labels for label in some), default=-1) >= len(self.classes):
            raise self._damage("a photo has a class that it does not name")
        padded = np.full((len(labels), max(1, *map(len, labels))), -1, np.int32)
        for row, some in zip(padded, labels, strict=True):
            row[: len(some)] = some
        key = "/".join([self.fingerprint, *names])
        numbers = np.arange(len(labels))
        alone = [
            group or f"\n{number}" for number, group in enumerate(groups)
        ]  # No real name has a line break.
        texts = (np.array(captions, object), np.array(alone, object) if any(groups) else None)
        return Photos(key, tuple(shards), np.array(places), padded, numbers, *texts)
