"""Carries out a training plan. For each seed: the teacher, then each job's training, saving and testing."""

import functools
import json
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dcam import cluster
from dcam.evaluation import REGULAR
from dcam.evaluation.evaluator import Evaluator, Trial
from dcam.features.sources import FeatureSources
from dcam.models import model_folder
from dcam.models.network import Network, Weights
from dcam.progress import Timer, log, untimed
from dcam.runs import costs
from dcam.runs.plan import TrainingPlan
from dcam.runs.run_folder import RunFolder
from dcam.runs.targets import mean_cam_of, saved_targets, warn_if_guessing
from dcam.storage import write_text
from dcam.training.loop import Targets, Trainer
from dcam.training.variants import TEACHER, Job, Variant


def trainers_for(plan: TrainingPlan, timing: Timer = untimed) -> dict[str, Trainer]:
    """A trainer for each of the plan's recipes. Their networks share the last block and the heads."""
    network, settings, trainers = plan.model.network, plan.settings, {}
    predicts_level = any(job.variant.predicts_level for job in plan.jobs)
    if predicts_level and settings.level_from_photo:
        network.add_photo_level_head(plan.bias.span)
    elif predicts_level:
        network.add_level_head(plan.bias.span, settings.level_units, settings.level_dropout)
    for name, recipe in plan.recipes.items():
        student = recipe.student(network)
        features = FeatureSources(student.trunk, plan.splits, plan.bias, recipe.settings, timing)
        trainers[name] = Trainer(student, plan.model.task, recipe, features)
    return trainers


def run_seeds(plan: TrainingPlan, folder: RunFolder) -> list[list[Trial]]:
    """Returns each seed's trials, one for each bias."""
    trainers, by_seed = trainers_for(plan, folder.timing), []
    if not cluster.exists(folder.path / "results.csv"):
        costs.check_cache(plan, trainers["paper"].features)
    initial = [(trainer.network, trainer.network.get_weights()) for trainer in trainers.values()]
    for seed in plan.seeds:
        for network, weights in initial:
            network.set_weights(weights)
        by_seed.append(_run_seed(plan, folder, trainers, seed))
    return by_seed


def model_path(plan: TrainingPlan, folder: RunFolder, seed: int, name: str) -> Path:
    return folder.path / ("model" if plan.single_model else f"models/seed{seed}/{name}")


def _run_seed(
    plan: TrainingPlan, folder: RunFolder, trainers: Mapping[str, Trainer], seed: int
) -> list[Trial]:
    work, train = folder.work(seed), functools.partial(_train, plan, folder, seed)
    plan.teacher.prepare(trainers["paper"], plan.recipe, seed, train)
    starts = {recipe: trainer.network.get_weights() for recipe, trainer in trainers.items()}
    paper, tester = trainers["paper"], trainers[plan.teacher_recipe]
    targets = {split: saved_targets(plan, paper.predict, split, work) for split in ("train", "validation")}
    targets["test"] = saved_targets(plan, tester.predict, "test", work)
    warn_if_guessing(plan.model, targets["train"], plan.splits["train"], folder.record["notes"])
    mean_cam, biases = mean_cam_of(targets["train"], plan.splits["train"]), plan.bias.components
    save = functools.partial(_save, plan, folder, seed, mean_cam)

    names = [bias.name for bias in biases]
    evaluator = Evaluator(biases, names, work / "predictions", seed, targets["test"], mean_cam)
    if plan.teacher.is_a_model:
        evaluator.test_teacher(tester.predict, starts[plan.teacher_recipe])
        if plan.single_model:
            evaluator.test_saved(tester.predict, REGULAR)
            evaluator.test_restored(tester.predict)
    if not plan.single_model:
        save(Job((TEACHER,), 0.0), TEACHER, paper.network, starts["paper"], starts["paper"])

    for job in plan.jobs:
        trainer, start = trainers[job.variant.recipe], starts[job.variant.recipe]
        trainer.network.set_weights(start)
        kept = train(trainer, job, targets)
        for variant in job.variants:
            weights = kept[variant.name]
            save(job, variant, trainer.network, weights, start)
            evaluator.test(trainer.predict, variant.name, weights, None if plan.single_model else job.level)
            if plan.single_model:
                evaluator.test_saved(trainer.predict, variant.name)
    return evaluator.trials


def _train(
    plan: TrainingPlan,
    folder: RunFolder,
    seed: int,
    trainer: Trainer,
    job: Job,
    targets: Targets | None = None,
) -> dict[str, Weights]:
    """Trains the job unless it is done, and returns the weights that each of its variants keeps."""
    work = folder.work(seed)
    checkpoint = work / f"{job.name}.checkpoint.npz"
    files = {v.name: work / f"{job.model_name(v)}.weights.npz" for v in job.variants}
    if all(map(cluster.exists, files.values())):
        kept = {name: list(cluster.read(file).values()) for name, file in files.items()}
    else:
        began, title = time.perf_counter(), _title(plan, seed, job)
        events = folder.path / "tensorboard" / work.name / job.name
        state = trainer.fit(job, seed, targets, title, checkpoint, events)
        kept, epochs = state.kept, {v.name: trainer.best_epoch(v, state.history) + 1 for v in job.variants}
        if cluster.is_chief():
            text = json.dumps({"kept_epoch": epochs, "epochs": state.history}, indent=1)
            write_text(folder.path / "history" / work.name / f"{job.name}.json", text)
            for name, file in files.items():
                model_folder.write_weights(file, kept[name])
        best, seconds = " and ".join(map(str, epochs.values())), time.perf_counter() - began
        log.info("%s: kept epoch %s of %d (%.0f s)", title, best, len(state.history), seconds)
    if cluster.is_chief():
        checkpoint.unlink(missing_ok=True)
    return kept


def _title(plan: TrainingPlan, seed: int, job: Job) -> str:
    every = [(each, one) for each in plan.seeds for one in (*plan.teacher_jobs, *plan.jobs)]
    title = f"[{every.index((seed, job)) + 1}/{len(every)}] {' + '.join(v.name for v in job.variants)}"
    title += f", {plan.bias.describe(job.level)}" if job.level else ""
    return title + (f", seed {seed}" if plan.seed_count > 1 else "")


def _save(
    plan: TrainingPlan,
    folder: RunFolder,
    seed: int,
    mean_cam: np.ndarray,
    job: Job,
    variant: Variant,
    network: Network,
    weights: Weights,
    teacher: Weights,
) -> None:
    model, target = plan.model, model_path(plan, folder, seed, job.model_name(variant))
    if not cluster.is_chief() or target.exists():
        return
    keys = ("data", "weights", "weights_source", "preset", "teacher", "settings", "versions")
    provenance = {key: folder.record[key] for key in keys} | {"seed": seed, "trained_level": job.level}
    facts = (plan.bias.config(), variant.name, model.method, mean_cam.tolist(), provenance, model.interface)
    card = model_folder.Card(model.task.name, model.classes, *facts)
    with folder.timing("saving"):
        network.set_weights(weights)
        assembled = network.assemble(variant.predicts_level)
        model_folder.save(target, assembled, card, teacher if plan.teacher.is_a_model else None)
