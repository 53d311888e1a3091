"""Carries out a plan: the teacher, each variant, the evaluation and the report.

Every finished step leaves a file, and a step whose file exists is passed over. That is all of resuming.
"""

import json
import time
from pathlib import Path

from dcam.evaluation.predictions import Predictions, Trial
from dcam.evaluation.results import Results, write_tables
from dcam.models import model_folder
from dcam.models.deepening import deepened
from dcam.models.network import Weights
from dcam.progress import log
from dcam.report.page import write_report
from dcam.storage import digest, write_text
from dcam.training.examiner import Examiner
from dcam.training.plan import Plan, Teacher
from dcam.training.run_folder import RunFolder, open_run
from dcam.training.teacher import teacher_answers, warn_if_guessing
from dcam.training.variants import REGULAR, TEACHER, VARIANTS, Job, Variant, jobs_for
from dcam.training.workbench import Workbench


def run(plan: Plan, out: Path, report: bool = True) -> list[Results]:
    """Returns the results under each of the plan's biases."""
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
        log.info(
            "Model     %s (weights: %s), preset %s, recipe %s",
            subject.backbone,
            subject.weights,
            plan.preset,
            settings["recipe"],
        )
        log.info("Folder    %s%s", out, " (carrying on)" if (out / "work").exists() else "")
        runner = _Runner(plan, folder)
        by_bias = zip(*(runner.run_seed(seed) for seed in settings["seeds"]), strict=True)
        with folder.timing("report"):
            results = [Results(plan, *pair) for pair in zip(plan.bias.components, by_bias, strict=True)]
            write_tables(out, results)
            if report:
                write_report(out, plan, results, folder.record)
    return results


class _Runner:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.folder, self.network = plan, folder, plan.subject.network
        single_levels = 1 if plan.single_model else plan.settings.single_levels
        self.jobs = jobs_for(plan.variants, plan.bias.components[0].few_levels(single_levels))
        if any(job.predicts_level for job in self.jobs):
            self.network.add_level_head(plan.bias.span)
        self.benches = {"paper": Workbench(plan, folder.timing)}
        if plan.deep:
            network = deepened(self.network, plan.deep.retrained_share)
            self.benches["deep"] = Workbench(plan, folder.timing, network, plan.deep)
        self.initial = {recipe: bench.network.get_weights() for recipe, bench in self.benches.items()}
        # A single model stores its teacher under its own cut. Testing it so agrees with `evaluate`.
        self.teachers_recipe = "deep" if plan.deep and plan.single_model else "paper"
        self.started = 0

    def run_seed(self, seed: int) -> list[Trial]:
        plan, paper = self.plan, self.benches["paper"]
        self.seed, self.work = seed, self.folder.path / "work" / f"seed{seed}"
        self.answers: dict[str, Predictions] = {}
        self._make_teacher()
        self.answers = {part: self._teacher_answers(part) for part in plan.parts}
        warn_if_guessing(plan, self.answers)
        self.mean_cam = plan.mean_cam
        if self.mean_cam is None:
            part = next(iter(plan.parts))
            self.mean_cam = self.answers[part].cams[plan.parts[part].labels >= 0].mean(axis=0)
        examiner = Examiner(
            plan, self.work / "predictions", self.folder.timing, seed, self.answers["test"], self.mean_cam
        )
        if self.has_teacher:
            examiner.test(self.benches[self.teachers_recipe], REGULAR, self.starts[self.teachers_recipe])
            if not plan.single_model and plan.teacher is Teacher.TRAINED:
                self._save_model(Job((TEACHER,), 0.0), TEACHER, self.starts["paper"])

        for job in self.jobs:
            kept = self._train(job)
            for variant in job.variants:
                self._save_model(job, variant, kept[variant.name])
                only_level = None if plan.single_model else job.level
                examiner.test(self.benches[job.recipe], variant.name, kept[variant.name], only_level)
        for name, weights in plan.trained.items():
            examiner.test(paper, name, weights)
        return examiner.trials

    @property
    def has_teacher(self) -> bool:
        return self.plan.teacher in (Teacher.TRAINED, Teacher.GIVEN)

    @property
    def first_job(self) -> Job | None:
        """What trains the weights that the variants start from."""
        if self.plan.teacher is Teacher.TRAINED:
            return Job((TEACHER,), 0.0)
        if self.plan.deep and not self.plan.subject.is_trained:
            # A bundle has no teacher, and the deep recipe's few, small steps cannot train a new head.
            return Job((VARIANTS["finetuned_mb_st"],), None)
        return None

    def _make_teacher(self) -> None:
        """Sets `starts`, the weights that every variant starts from, for each recipe's network."""
        for recipe, bench in self.benches.items():
            bench.network.set_weights(self.initial[recipe])
        if not self.plan.subject.is_trained:
            self.network.reset_classifier(self.seed)
        if job := self.first_job:
            self.starts = {"paper": self.network.get_weights()}
            self.network.set_weights(self._train(job)[job.variants[0].name])
        self.starts = {recipe: bench.network.get_weights() for recipe, bench in self.benches.items()}

    def _teacher_answers(self, part: str) -> Predictions:
        file = self.work / f"teacher@{part}.npz"
        if not file.exists():
            bench = self.benches[self.teachers_recipe if part == "test" else "paper"]
            teacher_answers(self.plan, bench, part).write(file)
        return Predictions.read(file)

    def _train(self, job: Job) -> dict[str, Weights]:
        """The weights that each of the job's variants keeps."""
        plan, checkpoint = self.plan, self.work / f"{job.name}.checkpoint.npz"
        bench = self.benches[job.recipe]
        files = {v.name: self.work / f"{job.model_name(v)}.weights.npz" for v in job.variants}
        self.started += 1
        total = plan.seeds * (len(self.jobs) + bool(self.first_job))
        title = f"[{self.started}/{total}] {' + '.join(files)}"
        title += f", {plan.bias.describe(job.level)}" if job.level else ""
        title += f", seed {self.seed}" if plan.seeds > 1 else ""
        if not all(file.exists() for file in files.values()):
            began = time.perf_counter()
            train, validation = (
                bench.supervised(job, part, self.seed, self.answers.get(part))
                for part in ("train", "validation")
            )
            bench.network.set_weights(self.starts[job.recipe])
            if checkpoint.exists():
                log.info("%s: resuming from its last finished epoch", title)
            with self.folder.timing("training"):
                outcome = bench.trainer.fit(job, train, validation, self.seed, checkpoint, title)
            kept = {v.name: bench.trainer.best_epoch(v, outcome.history) + 1 for v in job.variants}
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

    def _save_model(self, job: Job, variant: Variant, weights: Weights) -> None:
        plan, subject, record = self.plan, self.plan.subject, self.folder.record
        name, network = job.model_name(variant), self.benches[job.recipe].network
        target = self.folder.path / ("model" if plan.single_model else f"models/{self.work.name}/{name}")
        if target.exists():
            return
        assert self.mean_cam is not None
        provenance = {
            key: record[key] for key in ("data", "weights", "preset", "teacher", "settings", "versions")
        }
        provenance.update(seed=self.seed, trained_level=job.level)
        card = model_folder.Card(
            subject.task,
            subject.classes,
            plan.bias.config(),
            variant.name,
            subject.method,
            self.mean_cam.tolist(),
            provenance,
        )
        with self.folder.timing("saving"):
            network.set_weights(weights)
            teacher = self.starts[job.recipe] if self.has_teacher else None
            model_folder.save(target, network.assemble(variant.predicts_level), card, teacher)
