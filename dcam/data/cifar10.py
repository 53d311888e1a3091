"""CIFAR-10 (Krizhevsky 2009), from its binary archive. The Python one is pickled, so it is never opened."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dcam.data import images
from dcam.data.archives import contents, unpacked
from dcam.data.dataset import Dataset
from dcam.data.example import Example
from dcam.data.writing import write_dataset
from dcam.errors import DcamError
from dcam.io.cache_folder import cache_root
from dcam.io.download import download
from dcam.io.files import read_text

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CHECKSUM = "md5:c32a1d4ab5d03f1284b67883e8d87530"
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, 32, 32))])


def prepare(out: Path, strict: bool = False) -> Dataset:
    """Downloads it. No photo is ever skipped, so `strict` changes nothing."""
    archive = download(URL, CHECKSUM, cache_root() / "downloads" / URL.rpartition("/")[2])
    with unpacked(archive, out) as scratch:
        return write(out, contents(scratch), archive)


def is_at(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("batches.meta", "batches.meta.txt"))


def write(out: Path, folder: Path, archive: Path) -> Dataset:
    if (folder / "batches.meta").exists():
        raise DcamError(f"{archive}: is CIFAR-10's Python version, which is pickled; use {URL}")
    classes = read_text(folder / "batches.meta.txt").split()
    return write_dataset(out, _examples(archive, folder, len(classes)), name="cifar10", classes=classes)


def _examples(source: Path, folder: Path, class_count: int) -> Iterator[tuple[str, Example]]:
    for file in sorted(folder.glob("*_batch*.bin")):
        records = np.fromfile(file, _RECORD)
        if file.stat().st_size % _RECORD.itemsize or (records["label"] >= class_count).any():
            raise DcamError(f"{source}: its {file.name} is not a whole CIFAR-10 batch")
        for number, (label, planes) in enumerate(records):
            example = Example(
                f"{file.stem}/{number:05}", (int(label),), images.encode(planes.transpose(1, 2, 0))
            )
            yield "test" if file.stem == "test_batch" else "train", example
