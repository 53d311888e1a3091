"""Photo files and their labels, however they were found, and their way into a dataset."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dcam import progress
from dcam.data import images
from dcam.data.dataset import UNLABELLED, Dataset
from dcam.data.example import Example
from dcam.data.writing import write_dataset
from dcam.errors import DcamError, some
from dcam.parallel import map_ahead
from dcam.storage import digest

# Part of a cached dataset's key. Raise it with any change to how a photo's file is read.
READER_EDITION = 2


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

    def __post_init__(self) -> None:
        """Settles what the files' own splits mean. The order of the entries does not matter."""
        self.classes = self.classes or sorted({label for entry in self.entries for label in entry.labels})
        if len(self.classes) < 2 and self.task not in ("caption", UNLABELLED):
            found = f"only the class {self.classes[0]!r}" if self.classes else "no labelled photos"
            raise DcamError(f"{self.source}: found {found}; a classifier needs at least two classes")
        splits = {entry.split for entry in self.entries}
        renamed: dict[str | None, str | None] = {}
        if len(splits) == 1:
            renamed = dict.fromkeys(splits)
        elif "test" not in splits:
            renamed = {"validation": "test"}
        elif "train" not in splits:
            raise DcamError(f"{self.source}: has validation and test photos, but no training photos")
        self.entries.sort(key=lambda entry: entry.name)
        for index, entry in enumerate(self.entries):
            if entry.split in renamed:
                self.entries[index] = dataclasses.replace(entry, split=renamed[entry.split])

    def pair_with(self, folder: Path) -> None:
        """Gives each photo the one of the same relative name in `folder`. Their suffixes may differ."""
        if not folder.is_dir():
            raise DcamError(f"{folder}: no such folder of degraded photos")

        @functools.cache
        def by_stem(parent: Path) -> dict[str, Path]:
            return {path.stem: path for path in sorted(parent.glob("*")) if images.is_photo(path)}

        for index, entry in enumerate(self.entries):
            if Path(entry.name).is_absolute() or entry.name.startswith("../") or entry.degraded:
                raise DcamError(f"{self.source}: name the partner of {entry.name} in a degraded column alone")
            partner = folder / entry.name
            if not partner.is_file():
                partner = by_stem(partner.parent).get(partner.stem, partner)
            self.entries[index] = dataclasses.replace(entry, degraded=partner)

    def key(self) -> str:
        """Changes whenever a file is added, removed, relabelled or written to."""
        rows = ""
        for e in self.entries:
            rows = digest(rows, e.name, e.labels, e.split, e.captions, [_stamp(file) for file in e.files])
            rows = digest(rows, e.group) if e.group else rows
        return digest(
            READER_EDITION, str(self.source.resolve()), rows, self.missing, self.classes, self.facts
        )

    def write(self, out: Path, name: str | None = None, seed: int = 0, strict: bool = False) -> Dataset:
        skipped = list(self.missing)
        paired = self.entries[0].degraded is not None and "night" not in self.facts
        single = all(len(entry.labels) == 1 for entry in self.entries)
        return write_dataset(
            out,
            self._examples(skipped, strict),
            name=name or self.name or self.source.resolve().name,
            classes=self.classes,
            task=self.task or ("single_label" if single else "multi_label"),
            seed=seed,
            skipped=skipped,
            extra=self.facts | ({"paired": True} if paired else {}),
        )

    def _examples(self, skipped: list[str], strict: bool) -> Iterator[tuple[str | None, Example]]:
        numbers = {label: number for number, label in enumerate(self.classes)}

        def read(entry: Entry) -> Example | str:
            try:
                image, *degraded = map(images.stored_form, entry.files)
            except images.ImageTooLargeError:
                raise
            except DcamError as error:
                return str(error)
            if degraded and not math.isclose(*map(images.aspect, (image, *degraded)), rel_tol=0.02):
                return (
                    f"{entry.degraded}: has another shape than {entry.files[0]}, so their maps cannot align"
                )
            labels = tuple(sorted(numbers[label] for label in entry.labels))
            captions = tuple(entry.captions.splitlines())
            return Example(
                entry.name, labels, image, degraded=tuple(degraded), captions=captions, group=entry.group
            )

        results = map_ahead(read, self.entries, 2 * min(os.cpu_count() or 1, 16))
        with progress.bar("Reading photos", len(self.entries)) as bar:
            for entry, result in zip(self.entries, results, strict=True):
                if isinstance(result, str):
                    skipped.append(result)
                else:
                    yield entry.split, result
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
