"""Testing one seed's models under each bias, with a file for each model and level."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam.biases import Bias
from dcam.biases.restoring import Restored
from dcam.biases.saving import POST_COMPRESSION, Saved
from dcam.evaluation import REGULAR, RESTORED, checks
from dcam.evaluation.predictor import Predictor
from dcam.features.live import evenly_spaced
from dcam.io import cluster
from dcam.models.network import Weights
from dcam.models.predictions import Predictions


@dataclasses.dataclass(frozen=True)
class Trial:
    """One seed's evaluation on the test photos, under one bias."""

    seed: int
    teacher: Predictions
    """On the clean photos: its maps are the Unbiased-CAMs."""
    mean_cam: np.ndarray
    level_column: int | None
    """Which of a model's predicted levels is this bias's; None if the bias is new to it."""
    files: dict[tuple[str, float], Path] = dataclasses.field(default_factory=dict)
    """Predictions by variant and level. They stay on disk until they are scored."""
    randomised: dict[str, dict[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    """By variant, the outcome of `checks.randomisation` at the strongest level."""
    saved: dict[tuple[str, str], Path] = dataclasses.field(default_factory=dict)
    """Predictions at the strongest level, by variant and by the name of one of `POST_COMPRESSION`."""

    def predictions(self, variant: str, level: float) -> Predictions:
        answers, column = Predictions.read(self.files[variant, level]), self.level_column
        if answers.levels is None or column is None:
            return dataclasses.replace(answers, levels=None)
        return dataclasses.replace(
            answers, levels=np.where(answers.is_tested, answers.levels[:, column], np.nan)
        )


class Evaluator:
    """Fills `trials`, one for each of `biases`. A test whose file is already in `folder` is not repeated.

    `known_biases` are those that the models were trained for, in the order of their predicted levels.
    With a `sample`, only the clean photos and the strongest level are tested in full, and every other test
    takes that many photos.
    """

    def __init__(
        self,
        biases: Sequence[Bias],
        known_biases: Sequence[str],
        folder: Path,
        seed: int,
        teacher: Predictions,
        mean_cam: np.ndarray,
        sample: int = 0,
    ) -> None:
        self._biases, self._folder, self._count = biases, folder, len(teacher.cams)
        self._sample = evenly_spaced(self._count, sample) if 0 < sample < self._count else None
        columns = {name: column for column, name in enumerate(known_biases)}
        self.trials = [Trial(seed, teacher, mean_cam, columns.get(bias.name)) for bias in biases]

    def test(
        self, predict: Predictor, variant: str, weights: Weights, only_level: float | None = None
    ) -> None:
        """Tests the weights at every level or, for a study's single-bias model, at its own."""
        predict.network.set_weights(weights)
        with_level = len(weights) > len(predict.network.variables())
        for number, (bias, trial) in enumerate(zip(self._biases, self.trials, strict=True)):
            for level in [only_level] if only_level else bias.levels:
                # The clean photos are the same for every bias, so their file names no bias.
                stem = f"{variant}@{level!r}" + (f"@bias{number}" if level else "")
                file = trial.files[variant, level] = self._folder / f"{stem}.npz"
                self._test(predict, file, variant, bias, level, predict.features.source, with_level)
            if only_level:  # With no bias to train on, a single-bias variant is the regular model.
                trial.files[variant, 0.0] = trial.files[REGULAR, 0.0]
        if only_level in (None, self._biases[0].strongest):
            self._test_randomised(predict, variant)

    def test_teacher(self, predict: Predictor, weights: Weights) -> None:
        """As `test`, but the predictions that gave the Unbiased-CAMs are not made again."""
        teacher, file = self.trials[0].teacher, self._folder / f"{REGULAR}@0.0.npz"
        if teacher.wrong_cams is not None and not cluster.exists(file):
            teacher.write(file)
        self.test(predict, REGULAR, weights)

    def test_restored(self, predict: Predictor) -> None:
        """Tests the teacher, which must just have been tested, on photos that are repaired first."""
        for number, (bias, trial) in enumerate(zip(self._biases, self.trials, strict=True)):
            for level in bias.levels if bias.repair else ():
                own = self._folder / f"{RESTORED}@{level!r}@bias{number}.npz"
                file = trial.files[RESTORED, level] = own if level else trial.files[REGULAR, level]
                self._test(predict, file, RESTORED, Restored(bias), level, predict.features.live)

    def test_saved(self, predict: Predictor, variant: str) -> None:
        """Tests the variant that was just tested again, with noise and JPEG after each simulated fault."""
        for number, (bias, trial) in enumerate(zip(self._biases, self.trials, strict=True)):
            for name in POST_COMPRESSION if bias.is_ideal else ():
                file = trial.saved[variant, name] = self._folder / f"{variant}@{name}@bias{number}.npz"
                self._test(predict, file, variant, Saved(bias, name), bias.strongest, predict.features.live)

    def _test_randomised(self, predict: Predictor, variant: str) -> None:
        bias, trial, file = self._biases[0], self.trials[0], self._folder / f"{variant}@randomised.npz"
        if not cluster.exists(file):
            source = predict.features.source("test", bias.strongest, bias=bias)
            intact = Predictions(**cluster.read(trial.files[variant, bias.strongest]))
            with predict.features.timing("evaluation"):
                cluster.write(file, checks.randomisation(predict, source, intact))
        trial.randomised[variant] = cluster.read(file)

    def _test(
        self,
        predict: Predictor,
        file: Path,
        name: str,
        bias: Bias,
        level: float,
        get: Any,
        with_level: bool = False,
    ) -> None:
        if not cluster.exists(file):
            is_whole = level in (0, bias.strongest) and not isinstance(bias, Saved)
            source, sample = get("test", level, bias=bias), None if is_whole else self._sample
            with predict.features.timing("evaluation"):
                answers = predict(source, with_level, f"Testing {name}, {bias.describe(level)}", sample)
                (answers if sample is None else answers.among(self._count, sample)).write(file)
