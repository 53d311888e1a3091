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
from typing import Any

import tensorflow as tf

from dcam import cluster
from dcam.errors import DcamError
from dcam.runs.identity import Probe, require_same_answers, require_same_settings
from dcam.schema import NUMBER
from dcam.storage import digest, hold, is_unused, read_versioned, write_json
from dcam.version import __version__

FORMAT, VERSION = "dcam-run", 6
RECORD, LOCK = "run.json", ".lock"
_SHAPE = {
    "settings": {"command": str},
    "timings": {"*": NUMBER},
    "data": str,
    "notes?": [str],
    "flags?": [str],
    "weights?": str,
    "weights_source?": dict | None,
    "model_probe?": list | None,
}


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
            record["settings"] = settings | record["settings"]
        record.update(description, finished=False, versions=_versions(), hardware=_hardware())
        folder = RunFolder(path, record)
        folder.save()
        yield folder
        record["finished"] = True
        folder.save()
    cluster.meet()


def read_record(folder: Path) -> dict[str, Any]:
    """A run.json of any version, with the settings that an older run used but did not record."""
    record = read_versioned(folder / RECORD, FORMAT, VERSION, _SHAPE)
    settings = record["settings"]
    if record["version"] < 2 and "cam_weight" in settings:
        settings.update(linear_probe=False, teacher_learning_rate=0.0, teacher_epochs=0)
        if settings["command"] == "evaluate":
            settings.pop("recipe", None)  # It said "paper" for every model.
    if record["version"] < 3 and "cam_weight" in settings:
        settings["soft_labels"] = False
        if "deep_epochs" in settings:
            settings.update(deep_control_rate_factor=0.3, deep_soft_labels=False)
    if record["version"] < 4 and "deep_epochs" in settings:
        settings.update(deep_adapter_cost=0.0, deep_jpeg_share=0.0)
    if record["version"] < 5 and "cam_weight" in settings:
        for prefix in ("", "deep_") if "deep_epochs" in settings else ("",):
            settings.update({f"{prefix}level_from_photo": False, f"{prefix}steady_maps": False})
    if record["version"] < 5 and settings["command"] == "road-study":
        settings.update(optimizer="sgd", map_epochs=0, map_photos=0, ig_noise=0.2, gb_noise=1.0)
    if record["version"] < 6 and "deep_epochs" in settings:
        settings["deep_correlation_weight"] = 0.0
    return record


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
