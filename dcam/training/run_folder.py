"""The folder that holds all of one run, and lets it be resumed."""

import contextlib
import datetime
import importlib.metadata
import json
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from dcam import __version__, cluster
from dcam.errors import DcamError, some
from dcam.storage import digest, hold, read_versioned, write_json

FORMAT, VERSION = "dcam-run", 2
RECORD, LOCK = "run.json", ".lock"


class RunFolder:
    """Get one from `open_run`. `record` is the content of run.json."""

    def __init__(self, path: Path, record: dict[str, Any]) -> None:
        self.path, self.record = path, record

    def save(self) -> None:
        if cluster.is_chief():
            write_json(self.path / RECORD, self.record)

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Adds to a stage's seconds, which sum over restarts. One that a kill cuts short is not counted."""
        start = time.perf_counter()
        yield
        timings = self.record["timings"]
        timings[stage] = round(timings.get(stage, 0) + time.perf_counter() - start, 2)
        self.save()


@contextlib.contextmanager
def open_run(path: Path, settings: dict[str, Any], description: dict[str, Any]) -> Iterator[RunFolder]:
    """Holds the folder for this process. It must be new, or hold a run with the same `settings`."""
    if len({str(each["digest"]) for each in cluster.gather({"digest": digest(settings)})}) > 1:
        raise DcamError("the workers differ in their flags, data or weights; give all the same command")
    if not cluster.is_chief():
        yield RunFolder(path, {"timings": {}})
        cluster.meet()
        return
    if path.is_file() or (not (path / RECORD).exists() and any(not _is_hidden(f) for f in path.glob("*"))):
        raise DcamError(f"{path}: exists and is not a dcam run; choose a new or empty folder for --out")
    path.mkdir(parents=True, exist_ok=True)
    with hold(path / LOCK, path):
        record: dict[str, Any] = {"format": FORMAT, "version": VERSION, "settings": settings, "timings": {}}
        record["started"] = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        if (path / RECORD).exists():
            record = read_record(path)
            _require_same(path, record["settings"], json.loads(json.dumps(settings)))
        record.update(description, finished=False, versions=_versions(), hardware=_hardware())
        folder = RunFolder(path, record)
        folder.save()
        yield folder
        record["finished"] = True
        folder.save()
    cluster.meet()


def read_record(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / RECORD, FORMAT, VERSION, ("settings", "timings"))


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".")


def _require_same(path: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    # A setting that only a later release knows cannot have differed.
    changes = [
        f"{name} was {str(value)[:48]}, now {str(now.get(name))[:48]}"
        for name, value in before.items()
        if value != now.get(name)
    ]
    if changes:
        raise DcamError(f"{path}: holds a run with other settings ({some(changes, 3)}); choose another --out")


def _versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("keras", "numpy", "pillow")}
    return {
        "dcam": __version__,
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        **packages,
    }


def _hardware() -> dict[str, Any]:
    gpus = len(tf.config.list_physical_devices("GPU"))
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "gpus": gpus,
        "workers": cluster.workers(),
    }
