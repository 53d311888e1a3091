"""Datasets that come as tar or zip archives."""

import contextlib
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from dcam.errors import DcamError, brief
from dcam.io.storage import hold, scratch_for

MAX_UNPACKED_BYTES = 8 * 2**30
_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
# zipfile raises RuntimeError for a password, and for a kind of compression that it lacks.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


@contextlib.contextmanager
def unpacked(source: Path, out: Path) -> Iterator[Path]:
    """A scratch folder by `out`. Its name is fixed, so that a rerun clears what a killed process left."""
    scratch = scratch_for(out, "unpacked")
    with hold(lock := scratch.with_name(f"{scratch.name}.lock"), out):
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            scratch.mkdir()
            _extract(source, scratch)
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.unlink()


def _extract(source: Path, folder: Path) -> None:
    def require_within_limit(sizes: Iterable[int]) -> None:
        if sum(sizes) > MAX_UNPACKED_BYTES:
            raise DcamError(f"{source}: unpacks to more than the limit of 8 GiB")

    kind = "zip" if source.suffix.lower() == ".zip" else "tar"
    try:
        if kind == "zip":
            with zipfile.ZipFile(source) as zipped:
                require_within_limit(member.file_size for member in zipped.infolist())
                zipped.extractall(folder)
        else:
            with tarfile.open(source) as archive:
                require_within_limit(member.size for member in archive)
                archive.extractall(folder, filter="data")
    except _DAMAGE as error:
        raise DcamError(f"{source}: not a whole {kind} archive ({brief(error)})") from error


def contents(folder: Path) -> Path:
    """Looks through the folders that only wrap an archive's files."""
    while len(inside := list(folder.glob("[!._]*"))) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder
