"""Fetching a public file once."""

import sys
from pathlib import Path

import pooch

from dcam.errors import UnreachableError

_CONNECT_SECONDS, _READ_SECONDS = 4, 20


def download(url: str, checksum: str, target: Path) -> Path:
    """Returns `target`, fetching it first unless it is there with that checksum (`md5:...`)."""
    pooch.get_logger().setLevel("WARNING")
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=(_CONNECT_SECONDS, _READ_SECONDS))
    advice = f"download it and save it as {target}"
    try:
        pooch.retrieve(url, checksum, fname=target.name, path=target.parent, downloader=fetch)
    except OSError as error:
        if error.errno:  # The disk's errors carry a number; the network's do not.
            raise
        raise UnreachableError(f"cannot reach {url} ({type(error).__name__}); {advice}") from error
    except ValueError as error:
        raise UnreachableError(f"{url} arrived with the wrong checksum; {advice}") from error
    return target
