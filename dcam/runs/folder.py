"""The folder that holds all of one run, and lets it be resumed."""

import contextlib
import datetime
import importlib.metadata
import json
import os
import platform
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import tensorflow as tf

from dcam.errors import DcamError
from dcam.io import cluster
from dcam.io.digest import digest
from dcam.io.files import read_versioned, write_json
from dcam.io.storage import hold, is_unused
from dcam.runs.identity import Probe, require_same_answers, require_same_settings
from dcam.runs.migrations import VERSION, migrated
from dcam.version import __version__

FORMAT = "dcam-run"
RECORD, LOCK = "run.json", ".lock"


class _Settings(TypedDict):
    command: str


class _Record(TypedDict):
    settings: _Settings
    timings: dict[str, float]
    data: str
    notes: NotRequired[list[str]]
    flags: NotRequired[list[str]]
    weights: NotRequired[str]
    weights_source: NotRequired[dict | None]
    model_probe: NotRequired[list | None]


def read_record(folder: Path) -> dict[str, Any]:
    """A run.json of any released version, in today's form."""
    return migrated(read_versioned(folder / RECORD, FORMAT, VERSION, _Record), folder)


class RunFolder:
    """Get one from `open_run`. `record` is the content of run.json."""

    def __init__(self, path: Path, record: dict[str, Any]) -> None:
        self.path, self.record = path, record

    def work(self, seed: int) -> Path:
        """The folder of one seed's intermediate files."""
        return self.path / "work" / f"seed{seed}"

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
def open_run(
    path: Path,
    settings: dict[str, Any],
    description: dict[str, Any],
    probe: Probe | None = None,
    flags: Sequence[str] = (),
) -> Iterator[RunFolder]:
    """Holds the folder for this process. It must be new, or hold a run with these `settings` and `probe`."""
    if len({str(each["digest"]) for each in cluster.gather({"digest": digest(settings)})}) > 1:
        raise DcamError("the workers differ in their flags, data or weights; give all the same command")
    if not cluster.is_chief():
        yield RunFolder(path, {"timings": {}, **description})
        cluster.meet()
        return
    if not (path / RECORD).exists() and not is_unused(path):
        raise DcamError(f"{path}: exists and is not a dcam run; choose a new or empty folder for --out")
    path.mkdir(parents=True, exist_ok=True)
    with hold(path / LOCK, path):
        record: dict[str, Any] = {"format": FORMAT, "version": VERSION, "settings": settings, "timings": {}}
        record["started"] = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        record |= {"model_probe": probe, "flags": sorted(flags)}
        if (path / RECORD).exists():
            record = read_record(path)
            require_same_settings(path, record["settings"], json.loads(json.dumps(settings)))
            if probe and record.get("model_probe"):
                require_same_answers(path, record["model_probe"], probe)
            record |= {"settings": settings, "model_probe": record.get("model_probe") or probe}
        record.update(description, finished=False, versions=_versions(), hardware=_hardware())
        folder = RunFolder(path, record)
        folder.save()
        yield folder
        record["finished"] = True
        folder.save()
    cluster.meet()


def _versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("keras", "numpy", "pillow")}
    return {"dcam": __version__, "python": platform.python_version(), "tensorflow": tf.__version__} | packages


def _hardware() -> dict[str, Any]:
    gpus = len(tf.config.list_physical_devices("GPU"))
    machine = {"platform": platform.platform(), "cores": os.cpu_count()}
    return machine | {"gpus": gpus, "workers": cluster.workers()}
