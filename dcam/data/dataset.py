"""Reading a prepared dataset: a manifest and TFRecord shards."""

import dataclasses
import hashlib
import posixpath
import struct
from pathlib import Path
from typing import Any

import numpy as np

from dcam.data.example import Example
from dcam.errors import DcamError
from dcam.schema import NUMBER
from dcam.storage import read_versioned

MANIFEST = "manifest.json"
# Version 2 adds captions, and 3 groups and unlabelled photos. The lowest version that will do is written.
FORMAT, VERSION = "dcam-dataset", 3

TASK_NAMES = {"single_label", "multi_label", "caption"}
UNLABELLED = "unlabelled"
RANDOM_FRAMES = "The split is random. Neighbouring frames are near-duplicates, so it flatters every model."
BY_DAY = "The split is by day: no wearer's day is on both sides."
BY_CAMERA = "The split is by camera: no camera is on both sides."
# These notes mark NTCIR-12 and TransAttr as any release prepared them, so their wording must stay.
_FRAME_NOTES = (RANDOM_FRAMES, BY_DAY, BY_CAMERA)
_SHAPE = {
    "name": str,
    "task": {*TASK_NAMES, UNLABELLED},
    "classes": [str],
    "splits": {"*": {"count": int, "class_counts": [int], "shards": [{"file": str, "sha256": str}]}},
    "split_seed": int | None,
    "fingerprint": str,
    "skipped": [str],
    "note?": str,
    "bundle?": {
        "bias": {"name": str, "levels": [NUMBER]},
        "cam_size": [int],
        "method": str,
        "backbone": str | None,
    },
}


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

    @property
    def targets(self) -> np.ndarray:
        """What a model is trained to say, and what its maps explain."""
        return self.labels if self.words is None else self.words

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> Example:
        shard, offset, length = self.places[position]
        with self.shards[shard].open("rb") as file:
            file.seek(offset)
            return Example.parse(file.read(length))

    def take(self, positions: np.ndarray) -> "Photos":
        arrays = {name: a[positions] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        return dataclasses.replace(self, **arrays)


class Dataset:
    """A prepared dataset's folder. A split is checked and indexed when it is first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: dict[str, Any] = read_versioned(folder / MANIFEST, FORMAT, VERSION, _SHAPE)
        self.name: str = self.manifest["name"]
        self.task: str = self.manifest["task"]
        self.classes: list[str] = self.manifest["classes"]
        self.fingerprint: str = self.manifest["fingerprint"]
        self.counts: dict[str, int] = {name: part["count"] for name, part in self.manifest["splits"].items()}
        self.bundle: dict[str, Any] = self.manifest.get("bundle", {})
        """How a privacy bundle was made. Empty for any other dataset."""
        self.has_labels = self.task != UNLABELLED
        self.is_degraded = bool(self.bundle or self.manifest.get("paired"))
        """Whether it brings degraded photos of its own, so that no bias needs to be simulated."""
        self.groups_by_folder = self.manifest.get("note") in _FRAME_NOTES
        """Whether the photos of each folder, a wearer's day or a camera, are a group."""
        self._indexed: dict[tuple[str, ...], Photos] = {}
        if not all(self.counts.get(split, 0) > 0 for split in ("train", "test")):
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
        texts = (np.array(captions, object), np.array(groups, object) if any(groups) else None)
        return Photos(key, tuple(shards), np.array(places), padded, numbers, *texts)
