"""The ROAD paper's experiment: do rankings of attribution methods agree between ways of testing them?

    dcam road-study [--data=cifar10.tar.gz] [--preset=smoke|quick|medium|paper] [--out=DIR]

Eight methods, with retraining or not, a fixed or a linear fill, and the most or least relevant pixels first.
On two cores `quick` takes under an hour and `medium` under three; `paper` retrains ResNet18 1,120 times.
Run it again to resume.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.data import strict_flag
from dcam.commands.script import Script, one_of
from dcam.errors import DcamError, check_choice

from .design import PRESETS, Design


def _run(
    strict: bool, data: str | None = None, out: Path | None = None, preset: str | None = None, **changes: Any
) -> None:
    import tensorflow as tf

    from dcam.data.sources import open_data
    from dcam.road.removal import checked_fractions
    from dcam.runs.earlier_run import EarlierRun

    from .grid import run_grid

    check_choice("preset", preset or "quick", PRESETS)
    if "fractions" in changes:
        changes["fractions"] = checked_fractions(changes["fractions"])[1:]
    notes: list[str] = []
    name, earlier = data or "cifar10", EarlierRun.at(out)
    if not data and preset != "paper" and earlier.lacks(name, "scenes", open_data, notes):
        name = "scenes"
    dataset = open_data("scenes-small" if name == "scenes" else name, strict)
    if dataset.task != "single_label":
        raise DcamError(f"{name}: is a {dataset.task} dataset, but this experiment needs one label a photo")
    preset = preset or ("paper" if tf.config.list_physical_devices("GPU") and not notes else "quick")
    folder = out or Path("runs", f"road-{Path(dataset.name).name}-{preset}")
    earlier = EarlierRun.at(folder)
    recorded = earlier.preset_settings(preset)
    kept = {name: recorded[name] for name in vars(PRESETS[preset]) if name in recorded}
    design = dataclasses.replace(PRESETS[preset], **kept | changes)
    run_grid(
        design, earlier.dataset(dataset), folder, {"preset": preset, "notes": notes}, flags=list(changes)
    )


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag(
        "data", str, "CIFAR-10's binary archive, Food-101, class folders, an archive of those, or scenes."
    )
    script.flag("out", Path, "The run's folder. Default: runs/road-DATA-PRESET.")
    script.flag("preset", str, f"{one_of(PRESETS)}; it sets the flags below. Default: paper on a GPU.")
    for field in dataclasses.fields(Design):
        kind = list if field.name == "fractions" else type(field.default)
        bounds = {"lower_bound": field.metadata["range"][0]} if kind in (int, float) else {}
        script.flag(field.name, kind, field.metadata["help"], **bounds)
    strict_flag(script)
    script.run(_run, trains=True)
