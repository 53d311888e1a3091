"""SIGTERM, as a scheduler sends it. Files are written whole or not at all, so most work can stop at once."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


class Terminated(BaseException):
    """The process was asked to end."""


def terminate(*_: object) -> None:
    """The commands' handler. The library installs none."""
    raise Terminated


def terminate_worker(*_: object) -> None:
    """The handler in a cluster. An orderly exit would wait for the others, as they wait for this worker."""
    os.write(2, b"\nInterrupted. The same command carries on from here.\n")
    os._exit(128 + signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Within this, a command's SIGTERM only sets the event, so that there is time to save."""
    asked = threading.Event()
    if (handler := signal.getsignal(signal.SIGTERM)) not in (terminate, terminate_worker):
        yield asked
        return
    signal.signal(signal.SIGTERM, lambda *_: asked.set())
    try:
        yield asked
    finally:
        signal.signal(signal.SIGTERM, handler)
    if asked.is_set():
        raise Terminated
