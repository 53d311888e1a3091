"""Trains a classifier whose heatmaps stay right on degraded photos.

    dcam train --data=DIR --out=DIR [--model=mine.keras --scaling=NAME --classes=A,B | --backbone=NAME]

Your model is the teacher, and is left unchanged; a backbone is first trained on the clean photos to be one.
Writes OUT/model and OUT/report.html, with before and after at each level. Run it again to resume.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands import shared_flags
from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.training.plan import Plan


def training_flags(script: Script) -> None:
    """All but --out and --variant; `dcam bundle` takes these too."""
    shared_flags.data_flags(script)
    script.flag("model", str, None, "Your own classifier, as a .keras file.")
    script.flag("classes", list, None, "Its classes in its order, or a file of one a line. Default: sorted.")
    script.flag(
        "scaling",
        str,
        None,
        "What it expects: none (0-255, the default), unit (0-1), tf (-1 to 1), caffe or torch.",
    )
    script.flag("cut_layer", str, None, "Its last frozen layer. Default: the one before its last block.")
    script.flag("cam_layer", str, None, "The layer to map. Default: its last with a spatial output.")
    shared_flags.backbone_flags(script, "resnet50_v15")
    script.flag("method", str, None, "gradcam (the default), gradcam++, xgradcam, hirescam or layercam.")
    script.flag("preset", str, "quick", "smoke, quick or paper; it sets the flags below.")
    shared_flags.settings_flags(script, without="single_levels")


def plan_from(options: dict[str, Any]) -> "Plan":
    import dataclasses

    from dcam.data.sources import open_data
    from dcam.training.plans import bias_for, training_plan
    from dcam.training.settings import preset_settings
    from dcam.training.subjects import ModelChoice

    if len(options.get("classes", ())) == 1:
        lines = Path(options["classes"][0]).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        options["classes"] = [line.strip() for line in lines if line.strip()]
    choice = ModelChoice(
        **{field.name: options.pop(field.name, None) for field in dataclasses.fields(ModelChoice)}
    )
    data, strict, degraded, bias, levels, variant, preset = (
        options.pop(name, None)
        for name in ("data", "strict", "degraded", "bias", "levels", "variant", "preset")
    )
    settings, levels = preset_settings(preset, **options), shared_flags.numbers("levels", levels)
    dataset = open_data(data, strict, degraded)
    return training_plan(dataset, choice, bias_for(dataset, bias, levels), variant, preset, settings)


def _train(out: str, **options: Any) -> None:
    from dcam.report.terminal import run_and_print

    run_and_print(plan_from(options), Path(out).expanduser())


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "The run's folder.", required=True)
    script.flag("variant", str, None, "What to train. Default: debiased_mb_mt, or debiased_sb_mt for pairs.")
    training_flags(script)
    script.run(_train, trains=True)
