"""What the terminal shows while work goes on."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("dcam")


def line(text: str) -> None:
    """What stands in for the bars in a log file."""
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
