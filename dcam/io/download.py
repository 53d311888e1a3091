"""Fetching a public file once, over a line that may break."""

import sys
from pathlib import Path

import huggingface_hub
import pooch
import requests

from dcam.errors import UnreachableError

_CONNECT_SECONDS, _READ_SECONDS = 4, 20
RETRIES = 2


def download(url: str, checksum: str, target: Path) -> Path:
    """Returns `target`, fetching it first unless it is there with that checksum (`md5:...`)."""
    pooch.get_logger().setLevel("WARNING")
    name, advice = target.name, f"download it and save it as {target}"
    store = pooch.Pooch(target.parent, "", {name: checksum}, {name: url}, retry_if_failed=RETRIES)
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=(_CONNECT_SECONDS, _READ_SECONDS))
    try:
        store.fetch(name, downloader=fetch)
    except requests.RequestException as error:
        raise UnreachableError(f"cannot reach {url} ({type(error).__name__}); {advice}") from error
    except ValueError as error:
        raise UnreachableError(f"{url} arrived with the wrong checksum; {advice}") from error
    return target


def download_from_hub(repository: str, revision: str, file: str) -> Path:
    """Returns a file in Hugging Face's cache. That library retries and resumes a broken transfer itself."""
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # When it gives up, it passes on whatever its HTTP or Xet client raised.
        if getattr(error, "errno", None):  # The disk's errors carry a number; the network's do not.
            raise
        raise UnreachableError(
            f"cannot fetch {file} from https://huggingface.co/{repository} ({type(error).__name__})"
        ) from error
