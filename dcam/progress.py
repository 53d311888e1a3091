"""What the terminal shows while work goes on."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
log = logging.getLogger("dcam")
Timer = Callable[[str], contextlib.AbstractContextManager[None]]
"""Takes the name of a stage, and counts the time spent inside the context towards it."""


def untimed(stage: str) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def line(text: str) -> None:
    """Logs a line of progress only where bars are hidden, such as in a log file."""
    if not _is_watched():
        log.info("%s", text)


def counted(photos: Iterable[Item], description: str) -> Iterator[Item]:
    """The same items, with a count of them so far."""
    with bar(description, None) as count:
        for photo in photos:
            yield photo
            count.update()


def bar(description: str, total: int | None, done: int = 0) -> tqdm:
    """A bar counting photos, with the time left. It is hidden unless in a terminal or a notebook."""
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=" photos",
        leave=False,
        disable=not _is_watched(),
        dynamic_ncols=True,
        smoothing=0.05,
    )


@contextlib.contextmanager
def without_native_output() -> Iterator[None]:
    """Hides what compiled libraries write to standard error. Some heed no log level."""
    with open(os.devnull, "w") as sink, os.fdopen(os.dup(2), "w") as stderr:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
