"""ImageNette: ten ImageNet classes, chosen by fast.ai (https://github.com/fastai/imagenette)."""

import itertools
from pathlib import Path

from dcam.data.archives import unpacked
from dcam.data.dataset import Dataset
from dcam.data.folders import list_class_folders
from dcam.errors import DcamError
from dcam.io.cache_folder import cache_root
from dcam.io.download import download
from dcam.io.storage import require_unused

# 320 pixels on the shorter side: the smallest edition that fills Inception's 299.
URL = "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-320.tgz"
CHECKSUM = "sha256:569b4497c98db6dd29f335d1f109cf315fe127053cedf69010d047f0188e158c"
# The classes keep their folders' names, so that every route to these photos agrees.
CLASSES = [f"n0{number}" for number in (1440764, 2102040, 2979186, 3000684, 3028079)]
CLASSES += [f"n0{number}" for number in (3394916, 3417042, 3425413, 3445777, 3888257)]


def prepare(
    out: Path,
    source: Path | None = None,
    strict: bool = False,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
) -> Dataset:
    """Builds the dataset from the unpacked folder, from the archive or, by default, from a download.

    A limit per class keeps the first photos in the order of their names.
    """
    limits = {"train": train_per_class, "test": test_per_class}
    require_unused(out)
    source = source or download(URL, CHECKSUM, cache_root() / "downloads" / URL.rpartition("/")[2])
    if source.is_dir():
        return _write(source, out, strict, limits)
    with unpacked(source, out) as folder:
        return _write(folder, out, strict, limits)


def _write(folder: Path, out: Path, strict: bool, limits: dict[str, int | None]) -> Dataset:
    root = next((train.parent for train in sorted(folder.glob("imagenette*/train"))), folder)
    listing = list_class_folders(root)
    if unknown := [label for label in listing.classes if label not in CLASSES]:
        raise DcamError(f"{root}: {unknown[0]!r} is not an ImageNette class; use `dcam prepare folder`")
    groups = itertools.groupby(listing.entries, lambda entry: (entry.split or "train", entry.labels))
    listing.entries = [e for (split, _), group in groups for e in itertools.islice(group, limits.get(split))]
    return listing.write(out, "imagenette", strict=strict)
