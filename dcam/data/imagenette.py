"""ImageNette: ten ImageNet classes, chosen by fast.ai (https://github.com/fastai/imagenette)."""

from pathlib import Path

from dcam.data.archives import unpacked
from dcam.data.dataset import Dataset
from dcam.data.folders import list_class_folders
from dcam.download import download
from dcam.errors import DcamError
from dcam.storage import cache_root, require_unused

# 320 pixels on the shorter side: the smallest edition that fills Inception's 299.
URL = "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2-320.tgz"
CHECKSUM = "sha256:569b4497c98db6dd29f335d1f109cf315fe127053cedf69010d047f0188e158c"
# The classes keep their folders' names, so that every route to these photos agrees. Reports show these.
NAMES = {
    "n01440764": "tench",
    "n02102040": "English springer",
    "n02979186": "cassette player",
    "n03000684": "chain saw",
    "n03028079": "church",
    "n03394916": "French horn",
    "n03417042": "garbage truck",
    "n03425413": "gas pump",
    "n03445777": "golf ball",
    "n03888257": "parachute",
}


def prepare(out: Path, source: Path | None = None, strict: bool = False) -> Dataset:
    """Builds the dataset from the unpacked folder, from the archive or, by default, from a download."""
    require_unused(out)
    source = source or download(URL, CHECKSUM, cache_root() / "downloads" / URL.rpartition("/")[2])
    if source.is_dir():
        return _write(source, out, strict)
    with unpacked(source, out) as folder:
        return _write(folder, out, strict)


def _write(folder: Path, out: Path, strict: bool) -> Dataset:
    root = next((train.parent for train in sorted(folder.glob("imagenette*/train"))), folder)
    listing = list_class_folders(root)
    if unknown := [label for label in listing.classes if label not in NAMES]:
        raise DcamError(f"{root}: {unknown[0]!r} is not an ImageNette class; use `dcam prepare folder`")
    return listing.write(out, "imagenette", strict=strict)
