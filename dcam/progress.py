"""What the terminal shows while work goes on."""

import contextlib
import logging
import sys
from collections.abc import Callable

from tqdm import tqdm

log = logging.getLogger("dcam")
Timer = Callable[[str], contextlib.AbstractContextManager[None]]
"""Takes the name of a stage, and counts the time spent inside the context towards it."""


def untimed(stage: str) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def line(text: str) -> None:
    """Logs a line of progress only where bars are hidden, such as in a log file."""
    if not sys.stderr.isatty():
        log.info("%s", text)


def bar(description: str, total: int, done: int = 0) -> tqdm:
    """A bar counting photos, with the time left. It is hidden when there is no terminal."""
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=" photos",
        leave=False,
        disable=None,
        dynamic_ncols=True,
        smoothing=0.05,
    )
