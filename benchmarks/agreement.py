"""Whether the speed costs any score, for `training.py`: one epoch of the same batches, three ways."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from baseline import Baseline
from yardsticks import DEBIASING, fit, seconds, still_step, trainer_for

from dcam import metrics
from dcam.features.live import in_batches, pixels
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.report.finding import interval
from dcam.runs.plan import Plan
from dcam.training.loop import Trainer

# Few, since a processor without 16-bit arithmetic emulates it slowly.
_PHOTOS = {"train": 192, "validation": 8, "test": 128}


def compare(plan: Plan, precision: str, scratch: Path) -> None:
    rng, network = np.random.default_rng(0), plan.model.network
    splits = {
        name: each.take(rng.permutation(len(each))[: _PHOTOS[name]]) for name, each in plan.splits.items()
    }
    plan = dataclasses.replace(plan, splits=splits, settings=dataclasses.replace(plan.settings, epochs=1))
    trainers = {name: trainer_for(plan, precision=name) for name in ("float32", precision)}

    def test(trainer: Trainer, level: float | None = DEBIASING.level) -> list[np.ndarray]:
        answers = trainer.predict(trainer.features.source("test", level), False, "Test")
        return [answers.probabilities, answers.cams[:, 0]]

    start, teacher = network.get_weights(), test(trainers["float32"], 0.0)[1]
    outcomes = {"the teacher": test(trainers["float32"]), "the baseline": _baseline(plan)}
    for name, trainer in trainers.items():
        network.set_weights(start)
        fit(trainer, DEBIASING, scratch)
        outcomes[f"dcam in {name}"] = test(trainer)
    bootstrap = Bootstrap(len(teacher))
    for name, (scores, cams) in outcomes.items():
        by_photo = (metrics.pcc(cams, teacher), 1.0 * (scores.argmax(1) == splits["test"].labels[:, 0]))
        pcc, accuracy = (interval(Estimate.of(bootstrap.replicates(metrics.mean, x))) for x in by_photo)
        print(f"{name:24} PCC {pcc}, accuracy {accuracy}")
    if precision != "float32":
        plain, reduced = (_stages(trainer) for trainer in trainers.values())
        gains = (f"{name} {_gain(plain[name], reduced[name]):.2f}×" for name in plain)
        print(f"Speed in {precision}:", ", ".join(gains), flush=True)


def _baseline(plan: Plan) -> list[np.ndarray]:
    network, settings, train, test = (
        plan.model.network,
        plan.settings,
        plan.splits["train"],
        plan.splits["test"],
    )
    baseline = Baseline(network, settings.learning_rate, settings.cam_weight)
    for rows in in_batches(np.random.default_rng([0, 0]).permutation(len(train)), settings.batch_size):
        biased, clean = (pixels(train, rows, plan.bias, level) for level in (DEBIASING.level, 0))
        labels = train.labels[rows, 0]
        baseline.step(biased, baseline.teach(clean, labels), labels)
    answers = (
        baseline.explain(pixels(test, rows, plan.bias, DEBIASING.level), test.labels[rows, 0])
        for rows in in_batches(np.arange(len(test)), settings.batch_size)
    )
    return [np.concatenate(each) for each in zip(*answers, strict=True)]


def _stages(trainer: Trainer) -> dict[str, Callable[[], object]]:
    rows = np.zeros(16, int)
    images = np.zeros((len(rows), *trainer.network.image_size, 3), np.float32)
    return {
        "trunk": lambda: trainer.features.trunk.run(images),
        "step": still_step(trainer, DEBIASING, rows, True),
    }


def _gain(plain: Callable[[], object], reduced: Callable[[], object]) -> float:
    """The two take turns, since one call is short enough for a hiccup to decide. The first turn compiles."""
    ratios = [seconds(plain) / seconds(reduced) for _ in range(10)]
    return float(np.median(ratios[1:]))
