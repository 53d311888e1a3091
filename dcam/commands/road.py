"""Ranks attribution methods by how faithful they are to a model (ROAD), and writes a report.

    dcam road --model=DIR --data=DIR --out=DIR [--bias=blur --level=16] [--methods=gradcam,ig_sg]

--model also takes a plain Keras classifier. The controls always run too. Run it again to resume.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError, check_choice

_PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {"test_photos": 4, "steps": 2, "copies": 2},
    "quick": {"test_photos": 30, "steps": 16, "copies": 4},
    "paper": {},
}


def _road(
    out: str,
    preset: str,
    bias: str | None = None,
    level: float | None = None,
    **flags: Any,
) -> None:
    from dcam.models.model_folder import locate
    from dcam.report.road import ranking_finding, score_rows
    from dcam.road.removal import FRACTIONS, checked_fractions
    from dcam.runs.bias_choice import bias_for
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.model_spec import is_classifier, stored_spec
    from dcam.runs.road_ranking import Options, rank
    from dcam.settings import Settings

    check_choice("preset", preset, _PRESETS)
    own = {name: flags.pop(name) for name in Options.__dataclass_fields__ if name in flags}
    own["fractions"] = checked_fractions(own.get("fractions", FRACTIONS))
    options = Options(**_PRESETS[preset] | own)
    dataset, model = shared_flags.take_dataset(flags), Path(flags["model"]).expanduser()
    fault = bias_for(dataset, bias, [level] if level else None)
    if len(fault.components) > 1:
        raise DcamError(f"--bias={bias}: ROAD takes one bias at one level")
    if level is None:
        level = fault.strongest if bias or 0 not in fault.levels else 0.0
    earlier = EarlierRun.at(Path(out).expanduser())
    if is_classifier(flags["model"]):
        spec = shared_flags.take_model_choice(flags).spec(dataset, Settings(), earlier)
    elif strays := flags.keys() - {"model"}:
        raise DcamError(f"--{min(strays)} applies only when --model is a .keras file")
    else:
        spec = stored_spec(locate(model))[0]
    curves = rank(spec, dataset, fault, level, options, Path(out).expanduser())
    for name, *cells in score_rows(curves)[0]:
        print(f"{name:25}" + "".join(f"{cell:27}" for cell in cells).rstrip())
    print(f"\n{ranking_finding(curves)}\n\nReport: {Path(out, 'report.html').expanduser()}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.model_flag(script)
    script.flag("data", str, None, "Labelled photos, or scenes. The test split is used.", required=True)
    script.flag("out", str, None, "The folder for the report.", required=True)
    script.flag(
        "bias", str, None, "A fault to apply first, such as blur; pairs for real pairs. Default: none."
    )
    script.flag("level", float, None, "Its level. Default: its strongest.")
    script.flag(
        "methods", list, None, "Any CAM, and ig or gb with _sg, _sq or _var. Default: eleven of them."
    )
    script.flag("fractions", list, None, "The shares removed. Default: 0.1,0.2,0.3,0.4,0.5,0.7,0.9.")
    script.flag(
        "imputer", str, None, "linear (the default), fixed, or gain, which trains on the training split."
    )
    script.flag("preset", str, "quick", "smoke, quick or paper; it sets the next three.")
    script.flag("test_photos", int, None, "About this many; 0 for all. quick: 30.", lower_bound=0)
    script.flag("steps", int, None, "Of Integrated Gradients. quick: 16; paper: 50.")
    script.flag("copies", int, None, "Noisy copies in an ensemble. quick: 4; paper: 15 for ig, 100 for gb.")
    script.flag("seed", int, None, "Of the ties, the controls and all noise.", lower_bound=0)
    shared_flags.degraded_flag(script)
    shared_flags.strict_flag(script)
    shared_flags.label_flags(script)
    shared_flags.own_model_flags(script, mapping=False)
    script.flag("image_size", int, None, "The side to resize to, if your model takes any size.")
    script.run(_road, trains=True)
