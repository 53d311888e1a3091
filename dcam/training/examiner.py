"""Testing one seed's models under each of a plan's biases."""

from pathlib import Path

import numpy as np

from dcam import cluster
from dcam.evaluation import checks
from dcam.evaluation.predictions import Predictions, Trial
from dcam.models.network import Weights
from dcam.training.plan import Plan
from dcam.training.variants import REGULAR
from dcam.training.workbench import Timer, Workbench


class Examiner:
    """`trials` holds a trial for each bias, in the plan's order."""

    def __init__(
        self, plan: Plan, folder: Path, timing: Timer, seed: int, teacher: Predictions, mean_cam: np.ndarray
    ) -> None:
        self._biases, self._folder, self._timing = plan.bias.components, folder, timing
        known = [bias.name for bias in self._biases] if plan.known_biases is None else plan.known_biases
        self.trials = [
            Trial(seed, teacher, mean_cam, known.index(bias.name) if bias.name in known else None)
            for bias in self._biases
        ]

    def test(self, bench: Workbench, variant: str, weights: Weights, only_level: float | None = None) -> None:
        """Tests at every level or, for a study's single-bias model, at its own."""
        bench.network.set_weights(weights)
        with_level = len(weights) > len(bench.network.variables())
        for number, (bias, trial) in enumerate(zip(self._biases, self.trials, strict=True)):
            for level in [only_level] if only_level else bias.levels:
                # The biases share the clean photos.
                stem = f"{variant}@{level!r}" + (f"@bias{number}" if level else "")
                file = trial.files[variant, level] = self._folder / f"{stem}.npz"
                if not cluster.exists(file):
                    source = bench.source("test", level, bias=bias)
                    with self._timing("evaluation"):
                        title = f"Testing {variant}, {bias.describe(level)}"
                        bench.predict(source, with_level, title).write(file)
            if only_level:  # With no bias to train on, a single-bias variant is the regular model.
                trial.files[variant, 0.0] = trial.files[REGULAR, 0.0]
        self._scramble(bench, variant, only_level)

    def _scramble(self, bench: Workbench, variant: str, only_level: float | None) -> None:
        bias, trial, file = self._biases[0], self.trials[0], self._folder / f"{variant}@randomised.npz"
        if only_level in (None, bias.strongest):
            if not cluster.exists(file):
                source = bench.source("test", bias.strongest, bias=bias)
                intact = Predictions(**cluster.read(trial.files[variant, bias.strongest]))
                with self._timing("evaluation"):
                    cluster.write(file, checks.randomisation(bench.network, bench.predict, source, intact))
            trial.randomised[variant] = cluster.read(file)
