"""Whether the speed costs any score, for `training.py`: one epoch of the same batches, three ways."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from baseline import Baseline
from yardsticks import DEBIASING, fit, seconds, still_step

from dcam.data.features import in_batches, pixels
from dcam.evaluation import metrics
from dcam.evaluation.intervals import Bootstrap, Estimate
from dcam.report.finding import interval
from dcam.training.plan import Plan
from dcam.training.workbench import Workbench

# Few, since a processor without 16-bit arithmetic emulates it slowly.
_PHOTOS = {"train": 192, "validation": 8, "test": 128}


def compare(plan: Plan, precision: str, scratch: Path) -> None:
    rng, network = np.random.default_rng(0), plan.subject.network
    parts = {
        name: each.take(rng.permutation(len(each))[: _PHOTOS[name]]) for name, each in plan.parts.items()
    }
    plan = dataclasses.replace(plan, parts=parts, settings=dataclasses.replace(plan.settings, epochs=1))
    benches = {
        name: Workbench(plan, settings=dataclasses.replace(plan.settings, precision=name))
        for name in ("float32", precision)
    }

    def test(bench: Workbench, level: float | None = DEBIASING.level) -> list[np.ndarray]:
        answers = bench.predict(bench.source("test", level), False, "Test")
        return [answers.probabilities, answers.cams[:, 0]]

    start, teacher = network.get_weights(), test(benches["float32"], 0.0)[1]
    outcomes = {"the teacher": test(benches["float32"]), "the baseline": _baseline(plan)}
    for name, bench in benches.items():
        network.set_weights(start)
        fit(bench, DEBIASING, scratch)
        outcomes[f"dcam in {name}"] = test(bench)
    bootstrap = Bootstrap(len(teacher))
    for name, (scores, cams) in outcomes.items():
        by_photo = (metrics.pcc(cams, teacher), 1.0 * (scores.argmax(1) == parts["test"].labels[:, 0]))
        pcc, accuracy = (interval(Estimate.of(bootstrap.replicates(metrics.mean, x))) for x in by_photo)
        print(f"{name:24} PCC {pcc}, accuracy {accuracy}")
    plain, reduced = (_stages(bench) for bench in benches.values())
    gains = (f"{name} {_gain(plain[name], reduced[name]):.2f}×" for name in plain)
    print(f"Speed in {precision}:", ", ".join(gains), flush=True)


def _baseline(plan: Plan) -> list[np.ndarray]:
    network, settings, train, test = (
        plan.subject.network,
        plan.settings,
        plan.parts["train"],
        plan.parts["test"],
    )
    baseline, size = Baseline(network, settings.learning_rate, settings.cam_weight), network.image_size
    for rows in in_batches(np.random.default_rng([0, 0]).permutation(len(train)), settings.batch_size):
        biased, clean = (pixels(train, rows, plan.bias, level, size) for level in (DEBIASING.level, 0))
        baseline.step(biased, clean, train.labels[rows, 0])
    answers = (
        baseline.explain(pixels(test, rows, plan.bias, DEBIASING.level, size), test.labels[rows, 0])
        for rows in in_batches(np.arange(len(test)), settings.batch_size)
    )
    return [np.concatenate(each) for each in zip(*answers, strict=True)]


def _stages(bench: Workbench) -> dict[str, Callable[[], object]]:
    rows = np.zeros(16, int)
    images = np.zeros((len(rows), *bench.network.image_size, 3), np.float32)
    return {"trunk": lambda: bench.trunk.run(images), "step": still_step(bench, DEBIASING, rows, True)}


def _gain(plain: Callable[[], object], reduced: Callable[[], object]) -> float:
    """The two take turns, since one call is short enough for a hiccup to decide. The first turn compiles."""
    ratios = [seconds(plain) / seconds(reduced) for _ in range(10)]
    return float(np.median(ratios[1:]))
