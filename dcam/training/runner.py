"""Carries out a plan: the teacher, each variant, the evaluation and the report.

Every finished step leaves a file, and a step whose file exists is passed over. That is all of resuming.
"""

import json
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dcam.evaluation.predictions import Predictor, Trial
from dcam.evaluation.results import Results
from dcam.models import model_folder
from dcam.models.network import Weights
from dcam.progress import log
from dcam.report.page import write_report
from dcam.storage import digest, read_arrays, write_arrays, write_text
from dcam.training.plan import Plan, Teacher
from dcam.training.run_folder import RunFolder, open_run
from dcam.training.tasks import TASKS
from dcam.training.teacher import unbiased_cams, warn_if_guessing
from dcam.training.trainer import Supervised, Trainer
from dcam.training.variants import REGULAR, TEACHER, Job, jobs_for
from dcam.training.workbench import Workbench


def run(plan: Plan, out: Path, report: bool = True) -> Results:
    subject, network = plan.subject, plan.subject.network
    arrays = [
        *network.trunk.get_weights(),
        *network.get_weights(),
        *(a for w in plan.trained.values() for a in w),
    ]
    settings = {
        **plan.identity(),
        "weights_fingerprint": digest(*arrays),
        "trained_layers": len(network.tail.operations) - 1,
    }
    del arrays
    description = {
        "data": plan.dataset.name,
        "weights": subject.weights,
        "preset": plan.preset,
        "teacher": plan.teacher.value,
        "notes": plan.notes,
        "skipped_photos": plan.dataset.manifest["skipped"],
    }
    with open_run(out, settings, description) as folder:
        counts = ", ".join(f"{len(photos):,} {name}" for name, photos in plan.parts.items())
        total = sum(plan.dataset.counts.values())
        log.info(
            "Data      %s: %d classes; %s, of %s photos",
            plan.dataset.name,
            len(subject.classes),
            counts,
            f"{total:,}",
        )
        log.info("Model     %s (weights: %s), preset %s", subject.backbone, subject.weights, plan.preset)
        log.info("Folder    %s%s", out, " (carrying on)" if (out / "work").exists() else "")
        runner = _Runner(plan, folder)
        trials = [runner.run_seed(seed) for seed in settings["seeds"]]
        with folder.timing("report"):
            results = Results(plan, trials)
            results.write(out)
            if report:
                write_report(out, plan, results, trials, folder.record)
    return results


class _Runner:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.folder, self.network = plan, folder, plan.subject.network
        self.task = TASKS[plan.subject.task]
        single_levels = 1 if plan.single_model else plan.settings.single_levels
        self.jobs = jobs_for(plan.variants, plan.bias.few_levels(single_levels))
        if any(job.predicts_level for job in self.jobs):
            self.network.add_level_head(plan.bias.span)
        self.initial = self.network.get_weights()
        self.bench = Workbench(plan, folder.timing)
        self.trainer = Trainer(self.network, self.task, plan.settings)
        self.predictor = Predictor(self.network, plan.settings.batch_size)
        self.started = 0

    def run_seed(self, seed: int) -> Trial:
        plan = self.plan
        self.seed, self.work = seed, self.folder.path / "work" / f"seed{seed}"
        self.files: dict[tuple[str, float], Path] = {}
        self.cams: dict[str, np.ndarray] = {}

        self.network.set_weights(self.initial)
        if not plan.subject.is_trained:
            self.network.reset_classifier(seed)
        teacher_job = Job((TEACHER,), 0.0)
        start = (
            self._train(teacher_job)[REGULAR]
            if plan.teacher is Teacher.TRAINED
            else self.network.get_weights()
        )
        self.network.set_weights(start)
        self.teacher = start if plan.teacher in (Teacher.TRAINED, Teacher.GIVEN) else None
        self.cams = self._unbiased_cams()
        self.mean_cam = plan.mean_cam
        if self.mean_cam is None:
            self.mean_cam = self.cams["train"][plan.parts["train"].labels >= 0].mean(axis=0)
        if self.teacher:
            self._evaluate(REGULAR, self.teacher, plan.bias.levels)
            if not plan.single_model and plan.teacher is Teacher.TRAINED:
                self._save_model(REGULAR, REGULAR, 0.0, self.teacher)

        for job in self.jobs:
            self.network.set_weights(start)
            kept = self._train(job)
            for variant in job.variants:
                self._save_model(job.model_name(variant), variant.name, job.level, kept[variant.name])
                everywhere = job.level is None or plan.single_model
                self._evaluate(
                    variant.name, kept[variant.name], plan.bias.levels if everywhere else [job.level or 0]
                )
                # With no bias to train on, a single-bias variant is the regular model.
                if not everywhere:
                    self.files[variant.name, 0.0] = self.files[REGULAR, 0.0]
        for name, weights in plan.trained.items():
            self._evaluate(name, weights, plan.bias.levels)
        return Trial(seed, self.cams["test"], self.mean_cam, self.files)

    def _train(self, job: Job) -> dict[str, Weights]:
        """The weights that each of the job's variants keeps."""
        plan, checkpoint = self.plan, self.work / f"{job.name}.checkpoint.npz"
        files = {v.name: self.work / f"{job.model_name(v)}.weights.npz" for v in job.variants}
        self.started += 1
        total = plan.seeds * (len(self.jobs) + (plan.teacher is Teacher.TRAINED))
        title = f"[{self.started}/{total}] {' + '.join(files)}"
        title += f", {plan.bias.describe(job.level)}" if job.level else ""
        title += f", seed {self.seed}" if plan.seeds > 1 else ""
        if not all(file.exists() for file in files.values()):
            began = time.perf_counter()
            train, validation = (
                Supervised(self.bench.source(part, job.level, self.seed), self.cams.get(part))
                for part in ("train", "validation")
            )
            if checkpoint.exists():
                log.info("%s: resuming from its last finished epoch", title)
            with self.folder.timing("training"):
                outcome = self.trainer.fit(job, train, validation, self.seed, checkpoint, title)
            kept = {v.name: self.trainer.best_epoch(v, outcome.history) + 1 for v in job.variants}
            history = json.dumps({"kept_epoch": kept, "epochs": outcome.history}, indent=1)
            write_text(self.folder.path / "history" / self.work.name / f"{job.name}.json", history)
            for name, file in files.items():
                model_folder.write_weights(file, outcome.kept[name])
            epochs = " and ".join(map(str, kept.values()))
            log.info(
                "%s: kept epoch %s of %d (%.0f s)",
                title,
                epochs,
                len(outcome.history),
                time.perf_counter() - began,
            )
        checkpoint.unlink(missing_ok=True)
        return {name: model_folder.read_weights(file) for name, file in files.items()}

    def _unbiased_cams(self) -> dict[str, np.ndarray]:
        file = self.work / "unbiased_cams.npz"
        if not file.exists():
            cams, skill = unbiased_cams(self.plan, self.bench, self.predictor)
            write_arrays(file, {**cams, "skill": skill})
        cams = read_arrays(file)
        warn_if_guessing(self.plan, float(cams.pop("skill")))
        return cams

    def _evaluate(self, variant: str, weights: Weights, levels: Iterable[float]) -> None:
        self.network.set_weights(weights)
        with_level = len(weights) > len(self.initial) and self.plan.bias.is_continuous
        for level in levels:
            file = self.files[variant, level] = self.work / "predictions" / f"{variant}@{level:g}.npz"
            if not file.exists():
                source = self.bench.source("test", level)
                with self.folder.timing("evaluation"):
                    title = f"Testing {variant}, {self.plan.bias.describe(level)}"
                    self.predictor(source, with_level, title).write(file)

    def _save_model(self, name: str, variant: str, level: float | None, weights: Weights) -> None:
        plan, subject, record = self.plan, self.plan.subject, self.folder.record
        target = self.folder.path / ("model" if plan.single_model else f"models/{self.work.name}/{name}")
        if target.exists():
            return
        assert self.mean_cam is not None
        provenance = {
            key: record[key] for key in ("data", "weights", "preset", "teacher", "settings", "versions")
        }
        provenance.update(seed=self.seed, trained_level=level)
        card = model_folder.Card(
            subject.task,
            subject.classes,
            plan.bias.config(),
            variant,
            subject.method,
            self.mean_cam.tolist(),
            provenance,
        )
        with self.folder.timing("saving"):
            self.network.set_weights(weights)
            model_folder.save(
                target, self.network.assemble(len(weights) > len(self.initial)), card, self.teacher
            )
