"""Times training against a plain implementation, and against the floor.

    make bench-paper [FLAGS="--data=DIR --photos=640"]

dcam trains one debiased model, and then runs all of Study 1, each for 20 epochs from an empty cache. The
baseline's and the floor's batches all cost the same, so a few are timed and multiplied. docs/speed.md has the
outcome.
"""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from dcam.commands.script import Script

if TYPE_CHECKING:
    from yardsticks import Yardsticks

    from dcam.runs.plan import Plan

EPOCHS = 20


def time_one_model(plan: "Plan", scratch: Path) -> tuple[float, "Yardsticks"]:
    """The teacher's own training is left out, on both sides."""
    from yardsticks import DEBIASING, Yardsticks, fit, seconds, trainer_for

    from dcam.training.variants import TEACHER, Job

    trainer, spent = trainer_for(plan), 0.0
    for split in ("train", "validation"):
        spent += sum(seconds(trainer.features.source, split, level) for level in (0.0, DEBIASING.level))
    fit(trainer_for(plan, epochs=3), Job((TEACHER,), 0.0), scratch)
    yardsticks = Yardsticks(plan)
    yardsticks.sample()
    spent += seconds(fit, trainer, DEBIASING, scratch)
    yardsticks.sample()
    plan.model.network.set_weights(yardsticks.teacher)
    return spent, yardsticks


def time_study(make: Callable[..., "Plan"], yardsticks: "Yardsticks", scratch: Path) -> float:
    """A machine's speed drifts, so the yardsticks are timed between trainings, with the clock stopped."""
    from dcam.experiments.study.runner import run_study
    from yardsticks import seconds

    from dcam.training.loop import Trainer

    fit, pauses = Trainer.fit, list[float]()

    def sample_and_fit(*arguments: Any) -> Any:
        pauses.append(seconds(yardsticks.sample, len(pauses) % 4 == 2))
        return fit(*arguments)

    os.environ["DCAM_CACHE_DIR"] = str(scratch / "empty")
    plan = make(out=scratch / "study")
    yardsticks.forget()
    with mock.patch.object(Trainer, "fit", sample_and_fit):
        spent = seconds(run_study, plan) - sum(pauses)
    assert len(pauses) == yardsticks.TRAININGS, "the floor counts other trainings than the study has"
    return spent


def measure(make: Callable[..., "Plan"], whole: bool, precision: str, scratch: Path) -> None:
    from agreement import compare

    plan = make()
    sizes = ", ".join(f"{len(photos)} {split}" for split, photos in plan.splits.items())
    print(f"\n{plan.model.backbone}: {sizes} photos", flush=True)
    spent, yardsticks = time_one_model(plan, scratch)
    print(f"One model: {spent:.0f} s; the baseline takes {yardsticks.baseline_model() / spent:.2f}× as long")
    if whole:
        spent = time_study(make, yardsticks, scratch)
        print(
            f"Study 1: {spent:.0f} s, {spent / yardsticks.floor_study():.3f}× the floor; "
            f"the baseline takes {yardsticks.baseline_study() / spent:.2f}× as long"
        )
    print("ms a photo:", ", ".join(f"{name} {1000 * cost:.1f}" for name, cost in yardsticks.costs.items()))
    plan.model.network.set_weights(yardsticks.teacher)
    compare(plan, precision, scratch)


def main(backbones: list[str], data: str, photos: int, whole: bool, precision: str) -> None:
    from dcam.experiments.study.plan import plan_study
    from dcam.experiments.study1 import STUDY

    # The test photos are in ImageNette's proportion. No training stops early, and the rate suits a new head.
    changes = {"test_photos": photos * 2 // 5, "epochs": EPOCHS, "patience": EPOCHS, "learning_rate": 1e-3}
    for choice in backbones:
        name, _, weights = choice.partition("=")
        model = {"backbone": name, "weights": weights or "imagenet"}
        make = functools.partial(
            plan_study, STUDY, data=data, preset="paper", train_photos=photos, **model, **changes
        )
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["DCAM_CACHE_DIR"] = scratch
            measure(make, whole, precision, Path(scratch))


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("backbones", list, "Each NAME or NAME=WEIGHTS.", ["resnet50_v15", "inception_v3=none"])
    script.flag("data", str, "Any single-label data.", "scenes")
    script.flag("photos", int, "Training photos, validation included.", 210, lower_bound=20)
    script.flag("whole", bool, "Run all of Study 1, which takes most of the time.", True)
    script.flag("precision", str, "The reduced precision to compare.", "mixed_bfloat16")
    script.run(main, trains=True)
