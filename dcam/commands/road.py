"""Ranks attribution methods by how faithful they are to a model (ROAD), and writes a report.

    dcam road --model=DIR --data=DIR --out=DIR [--bias=blur --level=16] [--methods=gradcam,ig_sg]

--model also takes a plain Keras classifier. The controls always run too. Run it again to resume.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.data import degraded_flag, strict_flag, table_flags, take_dataset
from dcam.commands.flags.model import any_model_flags, take_model_choice, take_stored
from dcam.commands.script import Script, one_of
from dcam.errors import DcamError, check_choice

_PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {"test_photos": 4, "steps": 2, "copies": 2},
    "quick": {"test_photos": 30, "steps": 16, "copies": 4},
    "paper": {},
}


def _road(out: Path, preset: str, bias: str | None = None, level: float | None = None, **flags: Any) -> None:
    from dcam.commands.printing import aligned
    from dcam.report.road import ranking_finding, score_rows
    from dcam.road.removal import FRACTIONS, checked_fractions
    from dcam.runs.bias_choice import bias_for
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.model_choice import is_classifier
    from dcam.runs.road import Options, rank
    from dcam.settings import TeacherSettings

    check_choice("preset", preset, _PRESETS)
    own = {name: flags.pop(name) for name in Options.__dataclass_fields__ if name in flags}
    own["fractions"] = checked_fractions(own.get("fractions", FRACTIONS))
    options = Options(**_PRESETS[preset] | own)
    dataset = take_dataset(flags)
    fault = bias_for(dataset, bias, [level] if level else None)
    if len(fault.components) > 1:
        raise DcamError(f"--bias={bias}: ROAD takes one bias at one level")
    if level is None:
        level = fault.strongest if bias or 0 not in fault.levels else 0.0
    earlier = EarlierRun.at(out)
    dataset = earlier.dataset(dataset)
    if is_classifier(flags["model"]):
        spec = earlier.choice(take_model_choice(flags)).spec(dataset, TeacherSettings())
    else:
        spec = take_stored(flags).spec
    curves = rank(spec, dataset, fault, level, options, out)
    print(aligned(score_rows(curves)[0]))
    print(f"\n{ranking_finding(curves)}\n\nReport: {out / 'report.html'}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    any_model_flags(script, mapping=())
    script.flag("data", str, "Labelled photos, or scenes. The test split is used.", required=True)
    script.flag("out", Path, "The folder for the report.", required=True)
    script.flag("bias", str, "A fault to apply first, such as blur; pairs for real pairs. Default: none.")
    script.flag("level", float, "Its level. Default: its strongest.")
    script.flag("methods", list, "Any CAM, and ig or gb with _sg, _sq or _var. Default: eleven of them.")
    script.flag("fractions", list, "The shares removed. Default: 0.1,0.2,0.3,0.4,0.5,0.7,0.9.")
    script.flag("imputer", str, "linear (the default), fixed, or gain, which trains on the training split.")
    script.flag("preset", str, f"{one_of(_PRESETS)}; it sets the next three.", "quick")
    script.flag("test_photos", int, "About this many; 0 for all. quick: 30.", lower_bound=0)
    script.flag("steps", int, "Of Integrated Gradients. quick: 16; paper: 50.")
    script.flag("copies", int, "Noisy copies in an ensemble. quick: 4; paper: 15 for ig, 100 for gb.")
    script.flag("seed", int, "Of the ties, the controls and all noise.", lower_bound=0)
    degraded_flag(script)
    strict_flag(script)
    table_flags(script)
    script.run(_road, trains=True)
