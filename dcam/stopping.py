"""SIGTERM, as a scheduler sends it. Files are written whole or not at all, so most work can stop at once."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Terminated(BaseException):
    """The process was asked to end."""


def terminate(*_: object) -> None:
    """The commands' handler. The library installs none."""
    raise Terminated


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Within this, a command's SIGTERM only sets the event, so that there is time to save."""
    asked = threading.Event()
    if signal.getsignal(signal.SIGTERM) is not terminate:
        yield asked
        return
    signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, terminate)
    if asked.is_set():
        raise Terminated
