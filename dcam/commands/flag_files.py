"""`--flagfile`. absl would read it in the locale's encoding, and stumble over a byte-order mark."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from dcam.errors import DcamError
from dcam.io.files import read_text


def expanded(words: Iterable[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """The words of a command line, with each flag file replaced by its lines."""
    remaining = iter(words)
    for word in remaining:
        name, has_value, value = word.partition("=")
        if word == "--":
            yield from (word, *remaining)
        elif name not in ("--flagfile", "-flagfile"):
            yield word
        elif not (value := value.strip() if has_value else next(remaining, "")):
            raise DcamError("--flagfile needs a value")
        elif (path := Path(value).expanduser()).resolve() not in within:  # A file may name itself.
            lines = (line.strip() for line in read_text(path).splitlines())
            flags = [line for line in lines if line and not line.startswith(("#", "//"))]
            yield from expanded(flags, (*within, path.resolve()))
