"""The steps that `train`, `bundle` and the studies share: making trainers, and training and saving a job."""

import functools
import json
import time
from pathlib import Path

import keras

from dcam.evaluation.evaluator import Evaluator, Trial
from dcam.features.sources import FeatureSources
from dcam.io import cluster
from dcam.io.files import write_text
from dcam.io.progress import Timer, log, untimed
from dcam.models import model_folder
from dcam.models.network import Network, Weights
from dcam.runs.folder import RunFolder
from dcam.runs.plan import TrainingPlan
from dcam.runs.targets import mean_cam_of, saved_targets, warn_if_guessing
from dcam.training.batches import Examples
from dcam.training.loop import Targets, Trainer
from dcam.training.recipe import Recipe
from dcam.training.variants import Job, Variant

_PROVENANCE = ["data", "weights", "weights_source", "preset", "teacher", "feeding_evidence", "settings"]


def trainers_for(plan: TrainingPlan, timing: Timer = untimed) -> tuple[Trainer, Trainer]:
    """The trainers of the paper's recipe and of the plan's. Their networks share the last block and head."""
    span = plan.bias.span if any(job.variant.predicts_level for job in plan.jobs) else None

    def trainer(recipe: Recipe) -> Trainer:
        student = recipe.student(plan.model.network, span)
        features = FeatureSources(student.network.trunk, plan.splits, plan.bias, recipe.settings, timing)
        return Trainer(student, plan.model.task, recipe, features)

    paper = trainer(plan.paper)
    return paper, paper if plan.recipe is plan.paper else trainer(plan.recipe)


def teach(
    plan: TrainingPlan, folder: RunFolder, seed: int, paper: Trainer, tester: Trainer, sample: int = 0
) -> tuple[Targets, Evaluator]:
    """Trains the teacher if need be. Returns its outputs, and an evaluator that has tested it as `tester`."""
    plan.teacher.prepare(paper, plan.recipe, seed, functools.partial(train_job, plan, folder, seed))
    work, biases = folder.work(seed), plan.bias.components
    targets = {split: saved_targets(plan, paper.predict, split, work) for split in ("train", "validation")}
    targets["test"] = saved_targets(plan, tester.predict, "test", work)
    warn_if_guessing(plan.model, targets["train"], plan.splits["train"], folder.record["notes"])
    mean_cam, names = mean_cam_of(targets["train"], plan.splits["train"]), [bias.name for bias in biases]
    evaluator = Evaluator(biases, names, work / "predictions", seed, targets["test"], mean_cam, sample)
    if plan.teacher.is_a_model:
        evaluator.test_teacher(tester.predict, tester.network.get_weights())
    return targets, evaluator


def train_job(
    plan: TrainingPlan,
    folder: RunFolder,
    seed: int,
    trainer: Trainer,
    job: Job,
    targets: Targets | None = None,
    beside: Examples | None = None,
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
        state = trainer.fit(job, seed, targets, title, checkpoint, events, beside)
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
    place = "" if job.variant.continues else f"[{every.index((seed, job)) + 1}/{len(every)}] "
    title = place + " + ".join(variant.name for variant in job.variants)
    title += f", {plan.bias.describe(job.level)}" if job.level else ""
    return title + (f", seed {seed}" if plan.seed_count > 1 else "")


def save_model(
    target: Path,
    plan: TrainingPlan,
    folder: RunFolder,
    trial: Trial,
    job: Job,
    variant: Variant,
    network: Network,
    teacher: Weights,
    trust: keras.Model | None = None,
) -> None:
    """Saves the network, with the weights that it holds now."""
    if not cluster.is_chief() or target.exists():
        return
    model, train, validation = plan.model, plan.splits["train"], plan.splits["validation"]
    provenance = {key: folder.record[key] for key in (*_PROVENANCE, "versions")}
    provenance |= {"seed": trial.seed, "trained_level": job.level}
    facts = (plan.bias.config(), variant.name, model.method, model.layer, trial.mean_cam.tolist(), provenance)
    seen = sorted(
        {
            *model.trained_on,
            *train.digests,
            *validation.digests,
            *(plan.camera.digests if plan.camera else ()),
        }
    )
    card = model_folder.Card(model.task.name, train.feeding, *facts, model.interface, seen, trust)
    with folder.timing("saving"):
        assembled = network.assemble(variant.predicts_level)
        model_folder.save(target, assembled, card, teacher if plan.teacher.is_a_model else None)
