"""Photo files and their labels, however they were found, and their way into a dataset."""

import collections
import dataclasses
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dcam.data import images, video
from dcam.data.dataset import UNLABELLED, Dataset
from dcam.data.example import Example
from dcam.data.writing import SPLITS, write_dataset
from dcam.errors import DcamError, some
from dcam.io import progress
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead

# Neighbouring frames are nearly alike, so all videos together give only so many, but each a few.
_FRAMES_IN_ALL, _LEAST_FRAMES = 600, 8
_STRETCHES = 5


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    folder: Path
    name: str
    labels: tuple[str, ...]
    split: str | None
    degraded: Path | None = None
    captions: str = ""
    """One a line."""
    group: str = ""
    boxes: tuple[tuple[str, tuple[float, ...]], ...] = ()
    mask: bytes | None = None
    """These two are as in an `Example`."""

    @property
    def files(self) -> list[Path]:
        return [self.folder / self.name, *filter(None, [self.degraded])]


@dataclasses.dataclass
class Listing:
    source: Path
    entries: list[Entry]
    missing: Sequence[str] = ()
    """Messages about files that are named but not there."""
    classes: list[str] = dataclasses.field(default_factory=list)
    """By default, those of the entries, sorted."""
    task: str | None = None
    """By default, multi-label if any photo has other than one label."""
    name: str | None = None
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    """For the manifest."""
    remarks: list[str] = dataclasses.field(default_factory=list)
    is_for_testing: bool = False
    """Whether nothing will be trained on it, so that a class may lack photos in a split."""

    def __post_init__(self) -> None:
        """Settles what the files' own splits mean. The order of the entries does not matter."""
        self.classes = self.classes or sorted({label for entry in self.entries for label in entry.labels})
        if len(self.classes) < 2 and self.task not in ("caption", UNLABELLED):
            found = f"only the class {self.classes[0]!r}" if self.classes else "no labelled photos"
            raise DcamError(f"{self.source}: found {found}; a classifier needs at least two classes")
        splits: set = set(SPLITS) if self.is_for_testing else {entry.split for entry in self.entries}
        renamed: dict[str | None, str | None] = {}
        if len(splits) == 1:
            renamed = dict.fromkeys(splits)
        elif "test" not in splits:
            renamed = {"validation": "test"}
        elif "train" not in splits:
            raise DcamError(f"{self.source}: has validation and test photos, but no training photos")
        self.entries.sort(key=lambda entry: (entry.name, str(entry.degraded)))
        for index, entry in enumerate(self.entries):
            if entry.split in renamed:
                self.entries[index] = dataclasses.replace(entry, split=renamed[entry.split])

    def for_testing(self, training_photos: int) -> "Listing":
        """The test photos, which are all if there is no split, and about so many of the training ones."""
        tested = [dataclasses.replace(e, split="test") for e in self.entries if e.split in (None, "test")]
        known = [entry for entry in self.entries if entry.split == "train"]
        some_known = known[:: len(known) // training_photos + 1]
        return dataclasses.replace(self, entries=tested + some_known, is_for_testing=True, task=self._task())

    def _task(self) -> str:
        is_single = all(len(entry.labels) == 1 for entry in self.entries)
        return self.task or ("single_label" if is_single else "multi_label")

    def pair_with(self, folder: Path) -> None:
        """Gives each photo the one of the same relative name in `folder`. Their suffixes may differ."""
        if not folder.is_dir():
            raise DcamError(f"{folder}: no such folder of degraded photos")

        @functools.cache
        def by_stem(parent: Path) -> dict[str, list[Path]]:
            found = collections.defaultdict(list)
            for path in filter(images.is_photo, sorted(parent.glob("*"))):
                found[path.stem].append(path)
            return found

        stems = collections.Counter(Path(entry.name).with_suffix("") for entry in self.entries)
        for index, entry in enumerate(self.entries):
            if Path(entry.name).is_absolute() or entry.name.startswith("../") or entry.degraded:
                raise DcamError(f"{self.source}: name the partner of {entry.name} in a degraded column alone")
            partner = folder / entry.name
            # Another suffix counts only where no other photo, on either side, could be meant.
            if not partner.is_file() and stems[Path(entry.name).with_suffix("")] == 1:
                others = by_stem(partner.parent).get(partner.stem, [])
                partner = others[0] if len(others) == 1 else partner
            self.entries[index] = dataclasses.replace(entry, degraded=partner)

    def key(self) -> str:
        """Changes whenever a file is added, removed, relabelled or written to."""
        rows = ""
        for e in self.entries:
            rows = digest(rows, e.name, e.labels, e.split, e.captions, [_stamp(file) for file in e.files])
            rows = digest(rows, e.group) if e.group else rows
            rows = digest(rows, e.boxes, e.mask and e.mask.hex()) if e.boxes or e.mask else rows
        rows = (
            digest(rows, self.remarks, self.is_for_testing) if self.remarks or self.is_for_testing else rows
        )
        return digest(
            images.READER_EDITION, str(self.source.resolve()), rows, self.missing, self.classes, self.facts
        )

    def write(self, out: Path, name: str | None = None, seed: int = 0, strict: bool = False) -> Dataset:
        skipped = list(self.missing)
        paired = self.entries[0].degraded is not None and "night" not in self.facts
        files = dict.fromkeys(file for entry in self.entries for file in entry.files)
        extent = images.wide_extent(files)
        return write_dataset(
            out,
            self._examples(skipped, strict),
            name=name or self.name or self.source.resolve().name,
            classes=self.classes,
            task=self._task(),
            seed=seed,
            skipped=skipped,
            remarks=[*self.remarks, *images.frames_remarks(files)],
            is_for_testing=self.is_for_testing,
            extra=self.facts | ({"paired": True} if paired else {}) | ({"extent": extent} if extent else {}),
        )

    def _examples(self, skipped: list[str], strict: bool) -> Iterator[tuple[str | None, Example]]:
        numbers = {label: number for number, label in enumerate(self.classes)}

        kinds = collections.Counter((entry.labels, entry.split) for entry in self.entries)

        def frames(entry: Entry, labels: tuple[int, ...], captions: tuple[str, ...]) -> Iterator[Example]:
            """A video is one group. One that is alone in its class is cut into stretches, to be split."""
            stretches = _STRETCHES if kinds[entry.labels, entry.split] == 1 else 1
            most = max(_LEAST_FRAMES, _FRAMES_IN_ALL // len(self.entries))
            for share, frame in video.spread_frames(entry.files[0], most):
                group = entry.group or f"{entry.name}, part {int(share * stretches) + 1}"
                image = images.encode(frame.pixels, lossless=False)
                yield Example(f"{entry.name}#{frame.number}", labels, image, captions=captions, group=group)

        def read(entry: Entry) -> list[Example] | str:
            labels = tuple(sorted(numbers[label] for label in entry.labels))
            captions = tuple(entry.captions.splitlines())
            try:
                if images.is_video(entry.files[0]) and not entry.degraded:
                    return list(frames(entry, labels, captions))
                (image, *degraded), aspects = zip(*map(images.stored_form, entry.files), strict=True)
            except images.ImageTooLargeError:
                raise
            except DcamError as error:
                return str(error)
            if degraded and not math.isclose(*aspects, rel_tol=0.02):
                return (
                    f"{entry.degraded}: has another shape than {entry.files[0]}, so their maps cannot align"
                )
            boxes = tuple((numbers[label], box) for label, box in entry.boxes)
            more: dict = {"captions": captions, "group": entry.group, "boxes": boxes}
            return [Example(entry.name, labels, image, entry.mask, tuple(degraded), **more)]

        results = map_ahead(read, self.entries, 2 * min(os.cpu_count() or 1, 16))
        with progress.bar("Reading photos", len(self.entries)) as bar:
            for entry, result in zip(self.entries, results, strict=True):
                if isinstance(result, str):
                    skipped.append(result)
                else:
                    yield from ((entry.split, example) for example in result)
                bar.update()
        if len(skipped) == len(self.entries) + len(self.missing):
            raise DcamError(
                f"{self.source}: none of its {len(skipped)} photos can be read: {some(skipped, 2)}"
            )
        report_skipped(skipped, strict)


def _stamp(path: Path) -> tuple[str, int, int] | None:
    return (str(path.resolve()), (stat := path.stat()).st_size, stat.st_ctime_ns) if path.is_file() else None


def report_skipped(skipped: Sequence[str], strict: bool) -> None:
    if not skipped:
        return
    count = f"{len(skipped)} unreadable photo{'s' * (len(skipped) > 1)}"
    if strict:
        raise DcamError(f"{count}, and --strict is set: {some(skipped, 5)}")
    for message in skipped[:20]:
        progress.log.warning("skipped %s", message)
    progress.log.warning("skipped %s in all; the dataset's manifest.json and run.json list them", count)
