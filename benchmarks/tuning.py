"""Compares quick settings on photos held out of the training split. No test photo is scored.

    python benchmarks/tuning.py --data=DIR [--backbone=resnet50_v15] [SETTING=VALUE,...]...

Each argument is one trial, such as `variant=debiased_sb_mt,learning_rate=3e-4`. All trials share the preset's
teacher, and are scored at the strongest level. With no arguments it runs the grid in docs/results.md.
"""

import ast
import dataclasses
import tempfile
from pathlib import Path

from dcam.commands.script import Script

HELD_OUT = 400
GRID = [
    *(
        f"variant={variant},learning_rate={rate}"
        for rate in (3e-4, 1e-3, 3e-3)
        for variant in ("finetuned_sb_st", "debiased_sb_mt")
    ),
    "variant=debiased_sb_mt,cam_weight=100",
    "variant=finetuned_mb_st",
    "variant=debiased_mb_mt",
]


def compare(data: str, backbone: str, trials: list[str]) -> None:
    import numpy as np
    from dcam.experiments.study1 import STUDY

    from dcam.data import splitting
    from dcam.evaluation import metrics
    from dcam.evaluation.predictions import Predictor
    from dcam.training.tasks import TASKS, truth_table
    from dcam.training.trainer import Supervised, Trainer
    from dcam.training.variants import TEACHER, VARIANTS, Job
    from dcam.training.workbench import Workbench

    plan = STUDY.plan(data=data, backbone=backbone, preset="quick")
    network, bias, task = plan.subject.network, plan.bias, TASKS[plan.subject.task]
    everything = plan.dataset.split("train")
    unused = everything.take(
        np.setdiff1d(everything.numbers, [*plan.parts["train"].numbers, *plan.parts["validation"].numbers])
    )
    del plan.parts["test"]
    rng = np.random.default_rng(0)
    held = plan.parts["held"] = unused.take(
        splitting.sample(splitting.strata(unused.labels), HELD_OUT, 1, rng)
    )
    network.add_level_head(bias.span)
    bench, predict = Workbench(plan), Predictor(network, plan.settings.batch_size)
    cams: dict[str, np.ndarray] = {}

    def train(job: Job, **changes: float) -> None:
        trainer = Trainer(network, task, dataclasses.replace(plan.settings, **changes))  # type: ignore[arg-type]
        data = [Supervised(bench.source(part, job.level), cams.get(part)) for part in ("train", "validation")]
        with tempfile.TemporaryDirectory() as scratch:
            outcome = trainer.fit(job, data[0], data[1], 0, Path(scratch, "checkpoint.npz"), job.name)
        network.set_weights(outcome.kept[job.variants[0].name])

    train(Job((TEACHER,), 0.0))
    teacher = network.get_weights()
    cams.update({part: predict(bench.source(part, 0.0), False, part).cams for part in plan.parts})
    truth, once = truth_table(held.labels, network.class_count), np.ones((1, len(held)))
    print("| Trial | PCC | PR AUC | R² |\n|---|---|---|---|")
    for trial in trials:
        changes = dict(pair.split("=") for pair in trial.split(","))
        variant = VARIANTS[changes.pop("variant")]
        network.set_weights(teacher)
        job = Job((variant,), None if variant.multi_bias else bias.strongest)
        train(job, **{name: ast.literal_eval(value) for name, value in changes.items()})
        answers = predict(bench.source("held", bias.strongest), False, "held")
        pcc = metrics.pcc(answers.cams, cams["held"]).mean()
        fit = ""
        if variant.predicts_level:
            guesses = [
                np.asarray(predict(bench.source("held", lv), True, "held").levels) for lv in bias.levels
            ]
            fit = f"{metrics.r_squared(np.stack(guesses, axis=1), np.array(bias.levels), once)[0]:.3f}"
        score = metrics.pr_auc(answers.probabilities, truth, once)[0]
        print(f"| {trial} | {pcc:.3f} | {score:.3f} | {fit} |", flush=True)


def main() -> None:
    script = Script(__doc__, None)
    script.flag(
        "data", str, None, "Photos, with more in the training split than the preset uses.", required=True
    )
    script.flag("backbone", str, "resnet50_v15", "The backbone.")
    script.run(
        lambda **flags: compare(**flags, trials=script.arguments or GRID), takes_arguments=True, trains=True
    )


if __name__ == "__main__":
    main()
