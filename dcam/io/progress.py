"""What the terminal shows while work goes on."""

import contextlib
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
log = logging.getLogger("dcam")
Timer = Callable[[str], contextlib.AbstractContextManager[None]]
"""Takes the name of a stage, and counts the time spent inside the context towards it."""


_QUIET_SECONDS = 30


def untimed(stage: str) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def line(text: str) -> None:
    """Logs a line of progress only where bars are hidden, such as in a log file."""
    if not _is_watched():
        _LoggedBar.last_line = time.monotonic()
        log.info("%s", text)


def counted(items: Iterable[Item], description: str, unit: str = "photos") -> Iterator[Item]:
    """The same items, with a count of them so far."""
    with bar(description, len(items) if isinstance(items, Sized) else None, unit=unit) as count:
        for item in items:
            yield item
            count.update()


class _LoggedBar(tqdm):
    """Logs a line whenever the log has been quiet for half a minute."""

    last_line = time.monotonic()
    _has_begun = False

    def update(self, n: float | None = 1) -> None:
        if not self._has_begun:  # The first batch includes compiling, which says nothing of the time left.
            self._has_begun, self.initial, self.start_t = True, self.n + n, self._time()
        super().update(n)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None and self.n > self.initial and time.monotonic() - self.last_line >= _QUIET_SECONDS:
            line(str(self))


def bar(description: str, total: int | None, done: int = 0, unit: str = "photos") -> tqdm:
    """A bar with the time left. Outside a terminal or a notebook, it is a line in the log now and then."""
    options = {"desc": description, "total": total, "initial": done, "unit": f" {unit}", "leave": False}
    if _is_watched():
        return tqdm(**options, dynamic_ncols=True, smoothing=0.05)
    layout = "{desc}: {n:,} of {total:,}{unit}, {remaining} left" if total else "{desc}: {n:,}{unit}"
    return _LoggedBar(**options, file=io.StringIO(), bar_format=layout, smoothing=0)


@contextlib.contextmanager
def without_native_output() -> Iterator[None]:
    """Hides what compiled libraries write to standard error. Some heed no log level."""
    with open(os.devnull, "w") as sink, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
