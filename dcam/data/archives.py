"""Datasets that come as tar archives."""

import contextlib
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from dcam.errors import DcamError, brief
from dcam.storage import hold

MAX_UNPACKED_BYTES = 8 * 2**30


@contextlib.contextmanager
def unpacked(source: Path, out: Path) -> Iterator[Path]:
    """A scratch folder beside `out`. Its name is fixed, so that a rerun clears what a killed process left."""
    scratch = out.resolve().with_name(f".unpacked-{out.resolve().name}")
    with hold(lock := scratch.with_name(f"{scratch.name}.lock"), out):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            try:
                with tarfile.open(source) as archive:
                    if sum(member.size for member in archive) > MAX_UNPACKED_BYTES:
                        raise DcamError(f"{source}: unpacks to more than the limit of 8 GiB")
                    archive.extractall(scratch, filter="data")
            except (tarfile.TarError, EOFError, zlib.error) as error:
                raise DcamError(f"{source}: not a whole tar archive ({brief(error)})") from error
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.unlink()


def contents(folder: Path) -> Path:
    """Looks through the folders that only wrap an archive's files."""
    while len(inside := list(folder.glob("[!._]*"))) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder
