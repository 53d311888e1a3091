"""Times training against a plain implementation, and against the floor.

    make bench [FLAGS="--data=DIR --whole"]

dcam really trains one debiased model for 20 epochs, from an empty cache. The baseline's batches all cost the
same, so one epoch of it is timed and multiplied. All of Study 1 is summed from the timed stages, at
ImageNette's size; with --whole it is also run, at this size. docs/speed.md has the outcome.
"""

import collections
import dataclasses
import functools
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from dcam.commands.script import Script

EPOCHS, LEVEL, BATCH_SIZE = 20, 32.0, 64
IMAGENETTE = (8522, 947, 3925)  # Training, validation and test photos.


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def steady(work: Callable[[], object], rounds: int = 3) -> float:
    work()  # Compiles.
    return statistics.median(seconds(work) for _ in range(rounds))


def study_seconds(
    photos: tuple[int, ...], trunk: float, plain: float, with_level: float, forward: float
) -> float:
    """From the seconds for one photo.

    The trunk sees training photos at five levels and at drawn ones, and test photos at five. There are ten
    runs without the level head and two with it. Tests make 32 passes, as does the baseline.
    """
    train, validation, test = photos
    passes, known = 6 * (train + validation) + 5 * test, train + validation
    epochs = EPOCHS * (train * (10 * plain + 2 * with_level) + 12 * validation * forward)
    return passes * trunk + epochs + (known + 33 * test) * forward


def baseline_study_seconds(photos: tuple[int, ...], tuning: float, debiasing: float, forward: float) -> float:
    """Six models train without the teacher and ten with it. The test photos' Unbiased-CAMs are made once."""
    train, validation, test = photos
    return EPOCHS * (train * (6 * tuning + 10 * debiasing) + 26 * validation * forward) + 32 * test * forward


def measure(
    backbone: str, weights: str, data: str, photos: int, whole: bool, precision: str, scratch: Path
) -> None:
    import numpy as np
    from baseline import Baseline
    from dcam.experiments.study1 import STUDY

    from dcam.data.features import in_batches
    from dcam.evaluation import metrics
    from dcam.evaluation.intervals import Bootstrap, Estimate
    from dcam.report.finding import interval
    from dcam.road.ranking import pixels
    from dcam.training import checkpoints
    from dcam.training.runner import run
    from dcam.training.variants import VARIANTS, Job
    from dcam.training.workbench import Workbench

    sizes = {"train_photos": photos, "test_photos": BATCH_SIZE, "patience": EPOCHS, "learning_rate": 1e-3}
    make = functools.partial(
        STUDY.plan, data=data, backbone=backbone, weights=weights, preset="paper", **sizes
    )
    plan, stages = make(), collections.defaultdict[str, float](float)
    network, (train, validation, test) = (
        plan.subject.network,
        (counts := tuple(map(len, plan.parts.values()))),
    )
    network.add_level_head(plan.bias.span)
    start, answers, job = network.get_weights(), {}, Job((VARIANTS["debiased_sb_mt"],), LEVEL)

    def fit(job: Job, epochs: int) -> None:
        bench.trainer.settings = dataclasses.replace(plan.settings, epochs=epochs)
        network.set_weights(start)
        parts = [bench.supervised(job, part, 0, answers[part]) for part in ("train", "validation")]
        bench.trainer.fit(job, parts[0], parts[1], 0, scratch / "checkpoint", job.name)
        (scratch / "checkpoint").unlink()

    began = time.perf_counter()
    bench = Workbench(plan)
    for part in ("train", "validation"):
        stages["fill"] += sum(seconds(bench.source, part, level) for level in (0.0, LEVEL))
        answers[part] = bench.predict(bench.source(part, 0.0), False, "Teacher")
    saves, save = [], checkpoints.save  # When each checkpoint began, and how long it took.
    with mock.patch.object(
        checkpoints, "save", lambda *a: saves.append((time.perf_counter(), seconds(save, *a)))
    ):
        stages["fit"] = seconds(fit, job, EPOCHS)
    one_model = time.perf_counter() - began

    # The floor: the same compiled trunk, step and tail, on a batch that is already in memory.
    def load(part: str, level: float) -> np.ndarray:
        return pixels(
            plan.parts[part], np.arange(len(plan.parts[part])), plan.bias, level, network.image_size
        )

    biased, clean, labels = load("train", LEVEL), load("train", 0), plan.parts["train"].labels[:, 0]
    batches = in_batches(np.random.default_rng([0, 0]).permutation(train), BATCH_SIZE)
    rows = batches[0]

    def floor_step(bench: Workbench, job: Job, training: bool) -> float:
        data = bench.supervised(job, "train", 0, answers["train"])
        batch = next(bench.trainer.batches(job, data, data.source(0), [rows], training=training))
        controls, terms = {"rate": 0.0, "scale": 1.0, "stop": 0.0}, bench.trainer.weights(job.variants[0])
        return steady(lambda: bench.trainer.step(batch, terms, controls, training)) / len(rows)

    levelled = Job((VARIANTS["debiased_mb_mt"],), LEVEL)
    trunk = steady(lambda: bench.trunk.run(biased[rows]), 1) / len(rows)
    plain, with_level, forward = (
        floor_step(bench, *how) for how in ((job, True), (levelled, True), (job, False))
    )
    # The real loop's cost over that for each photo, and what a run costs at any size: compiling and saving.
    epoch = statistics.median(b - a - spent for (a, spent), (b, _) in itertools.pairwise(saves))
    slack, fixed = epoch / (train * plain + validation * forward), stages["fit"] - EPOCHS * epoch
    network.set_weights(start)
    teacher = bench.predict(bench.source("test", 0.0), False, "Teacher").cams[:, 0]
    baseline = Baseline(network, plan.settings.learning_rate, plan.settings.cam_weight)
    before = bench.predict(bench.source("test", LEVEL), False, "Test").cams[:, 0]
    fit(job, 1)
    ours = bench.predict(bench.source("test", LEVEL), False, "Test").cams[:, 0]

    for size in {len(batch) for batch in batches}:
        baseline.step.get_concrete_function(biased[:size], clean[:size], labels[:size])
    debiasing = statistics.median(
        seconds(baseline.step, biased[b], clean[b], labels[b]) / len(b) for b in batches
    )
    tested = (load("test", LEVEL), plan.parts["test"].labels[:, 0])
    theirs, whole_forward = baseline.explain(*tested)[1].numpy(), seconds(baseline.explain, *tested) / test
    tuning = steady(lambda: baseline.step(biased[rows], None, labels[rows]), 1) / len(rows)

    fill = stages["fill"] / (2 * (train + validation))
    figures = {"One model, run": EPOCHS * (train * debiasing + 2 * validation * whole_forward) / one_model}
    floor = study_seconds(IMAGENETTE, trunk, plain, with_level, forward)
    summed = study_seconds(IMAGENETTE, fill, plain * slack, with_level * slack, forward * slack) + 12 * fixed
    figures["Study 1, summed"] = baseline_study_seconds(IMAGENETTE, tuning, debiasing, whole_forward) / summed
    figures["That, over the floor"] = summed / floor
    if whole:
        os.environ["DCAM_CACHE_DIR"] = str(scratch / "empty")
        really = seconds(run, make(), scratch / "study")
        figures["Study 1, run"] = baseline_study_seconds(counts, tuning, debiasing, whole_forward) / really
        figures["That run, over the floor"] = really / study_seconds(
            counts, trunk, plain, with_level, forward
        )
    reduced = Workbench(plan, settings=dataclasses.replace(plan.settings, precision=precision))
    few = biased[:8]
    figures[f"The trunk in {precision}"] = steady(lambda: bench.trunk.run(few), 1) / steady(
        lambda: reduced.trunk.run(few), 1
    )

    print(
        f"\n{backbone}: {train} training and {validation} validation photos; one model took {one_model:.0f} s"
    )
    print(*(f"  {name:32}{ratio:6.2f}×" for name, ratio in figures.items()), sep="\n")
    costs = {"trunk": trunk, "fill": fill, "step": plain, "loop": plain * slack, "baseline": debiasing}
    print("  ms a photo:", ", ".join(f"{name} {1000 * cost:.1f}" for name, cost in costs.items()))
    for name, cams in (
        ("before", before),
        ("after an epoch of dcam", ours),
        ("after one of the baseline", theirs),
    ):
        pcc = Estimate.of(Bootstrap(test).replicates(metrics.mean, metrics.pcc(cams, teacher)))
        print(f"  PCC {name}: {interval(pcc)}", flush=True)


def main(backbones: list[str], **options: Any) -> None:
    for choice in backbones:
        name, _, weights = choice.partition("=")
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["DCAM_CACHE_DIR"] = scratch
            measure(name, weights or "imagenet", scratch=Path(scratch), **options)


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("backbones", list, ["resnet50_v15", "inception_v3=none"], "Each NAME or NAME=WEIGHTS.")
    script.flag("data", str, "scenes", "Any single-label data.")
    script.flag("photos", int, 210, "Training photos, validation included.", lower_bound=20)
    script.flag("whole", bool, False, "Also run all of Study 1 with the paper's preset.")
    script.flag("precision", str, "mixed_bfloat16", "The reduced precision to compare.")
    script.run(main, trains=True)
