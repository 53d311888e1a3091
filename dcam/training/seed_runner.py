"""One seed of a plan: its teacher, then each job's training, saving and testing."""

import json
import time

import numpy as np

from dcam import cluster
from dcam.data.features import in_batches
from dcam.evaluation.predictions import Predictions, Trial
from dcam.models import model_folder
from dcam.models.deepening import deepened
from dcam.models.network import Weights
from dcam.progress import log
from dcam.report.finding import lead
from dcam.road import study_test
from dcam.storage import read_arrays, write_arrays, write_text
from dcam.training.examiner import Examiner
from dcam.training.plan import Plan, Teacher
from dcam.training.run_folder import RunFolder
from dcam.training.teacher import teacher_answers, warn_if_guessing
from dcam.training.variants import NEW_HEAD, REGULAR, TEACHER, VARIANTS, Job, Variant
from dcam.training.workbench import Workbench

_ADAPTING_PHOTOS = 1000


class SeedRunner:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.folder, self.network = plan, folder, plan.subject.network
        self.jobs, settings = plan.jobs, plan.settings
        if any(job.predicts_level for job in self.jobs):
            self.network.add_level_head(plan.bias.span, settings.level_units, settings.level_dropout)
        self.benches = {"paper": Workbench(plan, folder.timing)}
        if plan.deep:
            network = deepened(self.network, plan.deep.retrained_share)
            self.benches["deep"] = Workbench(plan, folder.timing, network, plan.deep)
        self.initial = {recipe: bench.network.get_weights() for recipe, bench in self.benches.items()}
        # A single model stores its teacher under its own cut. Testing it so agrees with `evaluate`.
        self.teachers_recipe = "deep" if plan.deep and plan.single_model else "paper"
        self.started, self.head_bench = 0, None
        if not plan.subject.is_trained and (alone := self.network.head_alone()):
            self.head_bench = Workbench(
                plan, folder.timing, alone, settings.for_decoder(len(plan.parts["train"]))
            )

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

        leading, judges = lead([REGULAR, *plan.variants])[0], {REGULAR: (self.network, self.starts["paper"])}
        for job in self.jobs:
            kept = self._train(job, self.benches[job.recipe], self.starts[job.recipe])
            if leading in kept and job.level in (None, plan.bias.components[0].strongest):
                judges[leading] = (self.benches[job.recipe].network, kept[leading])
            for variant in job.variants:
                self._save_model(job, variant, kept[variant.name])
                only_level = None if plan.single_model else job.level
                examiner.test(self.benches[job.recipe], variant.name, kept[variant.name], only_level)
        for name, weights in plan.trained.items():
            examiner.test(paper, name, weights)
        if plan.road_photos and seed == plan.settings.seed and cluster.is_chief():
            if not (file := self.work / f"road@{plan.road_photos}.npz").exists():
                with self.folder.timing("road"):
                    write_arrays(file, study_test.measure(plan, examiner.trials[0], judges))
            examiner.trials[0].road.update(read_arrays(file))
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
            # A bundle has no clean photos to fit the head to.
            self.benches["paper"].new_head(self.seed, 0.0 if self.has_teacher else None)
        if self.head_bench:
            source = self.head_bench.source("train", 0.0)
            sample = np.random.default_rng(0).permutation(len(source.view.photos))[:_ADAPTING_PHOTOS]
            batches = in_batches(sample, self.head_bench.settings.batch_size)
            self.head_bench.network.adapt(np.concatenate(list(source.features(batches))))
        for job, trains in (
            (Job((NEW_HEAD,), 0.0), self.head_bench),
            (self.first_job, self.benches["paper"]),
        ):
            if job and trains:
                kept = self._train(job, trains, trains.network.get_weights())
                trains.network.set_weights(kept[job.variants[0].name])
        self.starts = {recipe: bench.network.get_weights() for recipe, bench in self.benches.items()}

    def _teacher_answers(self, part: str) -> Predictions:
        file = self.work / f"teacher@{part}.npz"
        if not cluster.exists(file):
            bench = self.benches[self.teachers_recipe if part == "test" else "paper"]
            teacher_answers(self.plan, bench, part).write(file)
        return Predictions(**cluster.read(file))

    def _train(self, job: Job, bench: Workbench, start: Weights) -> dict[str, Weights]:
        """The weights that each of the job's variants keeps."""
        plan, checkpoint, out = self.plan, self.work / f"{job.name}.checkpoint.npz", self.folder.path
        files = {v.name: self.work / f"{job.model_name(v)}.weights.npz" for v in job.variants}
        self.started += 1
        total = plan.seeds * (len(self.jobs) + bool(self.first_job) + bool(self.head_bench))
        title = f"[{self.started}/{total}] {' + '.join(files)}"
        title += f", {plan.bias.describe(job.level)}" if job.level else ""
        title += f", seed {self.seed}" if plan.seeds > 1 else ""
        if all(map(cluster.exists, files.values())):
            kept = {name: list(cluster.read(file).values()) for name, file in files.items()}
        else:
            began, parts = time.perf_counter(), ("train", "validation")
            train, validation = (bench.supervised(job, p, self.seed, self.answers.get(p)) for p in parts)
            bench.network.set_weights(start)
            events = out / "tensorboard" / self.work.name / job.name
            with self.folder.timing("training"):
                outcome = bench.trainer.fit(job, train, validation, self.seed, checkpoint, title, events)
            kept, history = outcome.kept, outcome.history
            epochs = {v.name: bench.trainer.best_epoch(v, history) + 1 for v in job.variants}
            if cluster.is_chief():
                text = json.dumps({"kept_epoch": epochs, "epochs": history}, indent=1)
                write_text(out / "history" / self.work.name / f"{job.name}.json", text)
                for name, file in files.items():
                    model_folder.write_weights(file, kept[name])
            best, seconds = " and ".join(map(str, epochs.values())), time.perf_counter() - began
            log.info("%s: kept epoch %s of %d (%.0f s)", title, best, len(history), seconds)
        if cluster.is_chief():
            checkpoint.unlink(missing_ok=True)
        return kept

    def _save_model(self, job: Job, variant: Variant, weights: Weights) -> None:
        plan, subject, record = self.plan, self.plan.subject, self.folder.record
        name, network = job.model_name(variant), self.benches[job.recipe].network
        target = self.folder.path / ("model" if plan.single_model else f"models/{self.work.name}/{name}")
        if not cluster.is_chief() or target.exists():
            return
        assert self.mean_cam is not None
        kept = ("data", "weights", "weights_source", "preset", "teacher", "settings", "versions")
        provenance = {key: record[key] for key in kept}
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
