"""Compares settings on photos held out of the training split. No test photo is scored.

    python benchmarks/tuning.py --data=DIR [--backbone=] [--image_size=] [--train_photos=] TRIAL...

A trial is a variant and its changes to the quick preset, such as `debiased_sb_mt,learning_rate=3e-4`.
A deep variant may add `recipe='full'`. All trials share one teacher.
docs/results.md has the outcome.
"""

import ast
import dataclasses
import time
from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.runs.plan import TrainingPlan

HELD_OUT = 400


def _plan(random_head: bool, **choices: Any) -> "TrainingPlan":
    """Study 1, with unused training photos in place of the test photos."""
    import numpy as np
    from dcam.experiments.study.plan import plan_study
    from dcam.experiments.study1 import STUDY

    from dcam.data.splitting import sampled
    from dcam.runs.splits import for_model

    choices |= (
        {"linear_probe": False, "teacher_learning_rate": 0.0, "teacher_epochs": 0} if random_head else {}
    )
    plan = plan_study(STUDY, preset="quick", **choices)
    everything = for_model(plan.dataset.split("train"), plan.dataset, plan.model)
    used = [*plan.splits["train"].numbers, *plan.splits["validation"].numbers]
    unused = everything.take(np.setdiff1d(everything.numbers, used))
    return dataclasses.replace(plan, splits=plan.splits | {"test": sampled(unused, HELD_OUT)})


def compare(trials: list[str], **choices: Any) -> None:
    import numpy as np

    from dcam import metrics
    from dcam.features.sources import FeatureSources
    from dcam.registries import RECIPES
    from dcam.runs.jobs import trainers_for
    from dcam.tasks import truth_table
    from dcam.training.loop import Trainer
    from dcam.training.variants import VARIANTS, Job

    plan = _plan(**choices)
    network, bias, paper = plan.model.network, plan.bias, trainers_for(plan)[0]

    def held_out(trainer: Trainer, level: float, with_level: bool = False) -> Any:
        return trainer.predict(trainer.features.source("test", level), with_level, "Held out")

    def print_accuracy(of: str) -> None:
        right = held_out(paper, 0.0).probabilities.argmax(axis=1) == plan.splits["test"].labels[:, 0]
        print(f"Clean accuracy of {of}: {right.mean():.4f}", flush=True)

    def train_teacher(trainer: Trainer, job: Job) -> Any:
        print_accuracy("the new head alone")
        return trainer.fit(job, 0).kept

    plan.teacher.prepare(paper, plan.recipe, 0, train_teacher)
    print_accuracy("the teacher")
    teacher = network.get_weights()
    answers = {split: plan.teacher.targets(paper.predict, split) for split in plan.splits}
    target, floor = answers["test"], answers["train"].cams.mean(axis=(0, 1))
    truth = truth_table(plan.splits["test"].labels, network.class_count)
    weights = np.ones((1, len(truth)))

    def scores(trainer: Trainer, with_level: bool = False) -> str:
        clean, biased = (held_out(trainer, x) for x in (0.0, bias.strongest))
        figures = [
            metrics.pcc(biased.cams, target.cams).mean(),
            metrics.partial_pcc(biased.cams, target.cams, floor).mean(),
            metrics.pcc(biased.wrong_cams, target.wrong_cams).mean(),
            metrics.pr_auc(biased.probabilities, truth, weights)[0],
            metrics.pcc(clean.cams, target.cams).mean(),
            metrics.pr_auc(clean.probabilities, truth, weights)[0],
        ]
        if with_level:
            guesses = [held_out(trainer, x, True).levels for x in bias.levels]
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
        kind = RECIPES[changes.pop("recipe", "deep" if variant.is_deep else "paper")]
        usual = kind.settled("quick", changes) if variant.is_deep else plan.paper.settings
        recipe = kind.recipe_type()(dataclasses.replace(usual, **changes))
        student = recipe.student(network, bias.span)
        features = FeatureSources(student.network.trunk, plan.splits, bias, recipe.settings)
        trainer = Trainer(student, plan.model.task, recipe, features)
        job = Job((variant,), None if variant.multi_bias else bias.strongest)
        student.network.set_weights(trainer.fit(job, 0, answers).kept[name])
        seconds = time.perf_counter() - began
        print(f"| {trial} | {scores(trainer, variant.predicts_level)} | {seconds:.0f} |", flush=True)


def main() -> None:
    script = Script(__doc__, None)
    script.flag("data", str, "Photos, with more in the training split than are used.", required=True)
    script.flag("backbone", str, "The backbone.", "resnet18")
    script.flag("image_size", int, "A smaller side makes a search cheaper.")
    script.flag("train_photos", int, "How many photos train the teacher and each trial.")
    script.flag("random_head", bool, "Train the teacher from a random head, not from a linear probe.", False)
    script.run(
        lambda **flags: compare(list(map(str, script.arguments)), **flags), takes_arguments=True, trains=True
    )


if __name__ == "__main__":
    main()
