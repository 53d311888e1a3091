"""Compares settings on photos held out of the training split. No test photo is scored.

    python benchmarks/tuning.py --data=DIR [--backbone=] [--image_size=] [--train_photos=] TRIAL...

A trial is a variant and its changes to the quick preset, such as `debiased_sb_mt,learning_rate=3e-4`. Deep
variants also take the fields of `ideas.Ideas`. All trials share one teacher. docs/results.md has the outcome.
"""

import ast
import dataclasses
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.training.plan import Plan

HELD_OUT = 400


def _plan(**choices: Any) -> "Plan":
    """Study 1, with unused training photos in place of the test photos."""
    import numpy as np
    from dcam.experiments.study1 import STUDY

    from dcam.data import splitting

    plan = STUDY.plan(preset="quick", **choices)
    everything = plan.dataset.split("train")
    used = [*plan.parts["train"].numbers, *plan.parts["validation"].numbers]
    unused = everything.take(np.setdiff1d(everything.numbers, used))
    strata = splitting.strata(unused.labels)
    plan.parts["test"] = unused.take(splitting.sample(strata, HELD_OUT, 1, np.random.default_rng(0)))
    return plan


def compare(trials: list[str], **choices: Any) -> None:
    import ideas
    import numpy as np

    from dcam.evaluation import metrics
    from dcam.models.deepening import deepened
    from dcam.training.settings import preset_settings
    from dcam.training.tasks import TASKS, truth_table
    from dcam.training.variants import TEACHER, VARIANTS, Job
    from dcam.training.workbench import Workbench

    plan = _plan(**choices)
    network, bias, task = plan.subject.network, plan.bias, TASKS[plan.subject.task]
    network.add_level_head(bias.span)
    paper, answers = Workbench(plan), {}  # type: ignore[var-annotated]

    def train(bench: Workbench, job: Job) -> None:
        data = [bench.supervised(job, part, 0, answers.get(part)) for part in ("train", "validation")]
        with tempfile.TemporaryDirectory() as scratch:
            outcome = bench.trainer.fit(job, data[0], data[1], 0, Path(scratch, "checkpoint.npz"), job.name)
        bench.network.set_weights(outcome.kept[job.variants[0].name])

    paper.new_head(0, 0.0)
    train(paper, Job((TEACHER,), 0.0))
    teacher = network.get_weights()
    answers.update({part: paper.predict(paper.source(part, 0.0), False, part) for part in plan.parts})
    target, floor = answers["test"], answers["train"].cams.mean(axis=(0, 1))
    truth = truth_table(plan.parts["test"].labels, network.class_count)
    weights = np.ones((1, len(truth)))

    def scores(bench: Workbench, with_level: bool = False) -> str:
        clean, biased = (bench.predict(bench.source("test", x), False, "held") for x in (0.0, bias.strongest))
        figures = [
            metrics.pcc(biased.cams, target.cams).mean(),
            metrics.partial_pcc(biased.cams, target.cams, floor).mean(),
            metrics.pcc(biased.wrong_cams, target.wrong_cams).mean(),
            metrics.pr_auc(biased.probabilities, truth, weights)[0],
            metrics.pcc(clean.cams, target.cams).mean(),
            metrics.pr_auc(clean.probabilities, truth, weights)[0],
        ]
        if with_level:
            guesses = [bench.predict(bench.source("test", x), True, "held").levels for x in bias.levels]
            figures.append(metrics.r_squared(np.hstack(guesses), np.array(bias.levels), weights)[0])
        return " | ".join(f"{figure:.3f}" for figure in figures) + " |" * (not with_level)

    print("| Trial | PCC | Partial PCC | Wrong class | PR AUC | Clean PCC | Clean PR AUC | R² | Seconds |")
    print(f"| mean_cam | {metrics.pcc(np.broadcast_to(floor, target.cams.shape), target.cams).mean():.3f} |")
    print(f"| regular | {scores(paper)} |", flush=True)
    for trial in trials:
        name, *pairs = trial.split(",")
        changes = {key: ast.literal_eval(value) for key, value in (pair.split("=") for pair in pairs)}
        variant, began = VARIANTS[name], time.perf_counter()
        network.set_weights(teacher)
        if variant.recipe == "deep":
            settings = ideas.Ideas(**vars(preset_settings("quick", "deep")[1]) | changes)
            bench = Workbench(plan, network=deepened(network, settings.retrained_share), settings=settings)
            bench.trainer = ideas.Experimenter(bench.network, task, settings)
        else:
            bench = Workbench(plan, settings=dataclasses.replace(plan.settings, **changes))
        train(bench, Job((variant,), None if variant.multi_bias else bias.strongest))
        seconds = time.perf_counter() - began
        print(f"| {trial} | {scores(bench, variant.predicts_level)} | {seconds:.0f} |", flush=True)


def main() -> None:
    script = Script(__doc__, None)
    script.flag("data", str, None, "Photos, with more in the training split than are used.", required=True)
    script.flag("backbone", str, "resnet18", "The backbone.")
    script.flag("image_size", int, None, "A smaller side makes a search cheaper.")
    script.flag("train_photos", int, None, "How many photos train the teacher and each trial.")
    script.run(lambda **flags: compare(script.arguments, **flags), takes_arguments=True, trains=True)


if __name__ == "__main__":
    main()
