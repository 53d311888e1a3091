"""What the grid found, and its statistics."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from dcam import metrics
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.road.attribution import METHODS
from dcam.road.imputers import Imputer
from dcam.road.removal import ORDERS

from .design import Design


@dataclasses.dataclass
class Outcome:
    """Verdicts are a boolean for each test photo."""

    design: Design
    labels: np.ndarray
    image: np.ndarray
    example: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """Each method's map of that image."""
    gan: Imputer | None = None
    """The first seed's, if the design has one."""
    clean: list[np.ndarray] = dataclasses.field(default_factory=list)
    """By seed, the verdicts on whole photos of the model that makes the maps."""
    clean_retrained: list[np.ndarray] = dataclasses.field(default_factory=list)
    """The same for the kind of model that is retrained."""
    cells: dict[tuple[int, str, str, str, float], dict[str, np.ndarray]] = dataclasses.field(
        default_factory=dict
    )
    """By seed, method, order, imputer and fraction: `right` and `seconds`, without retraining and with."""
    leaks: dict[tuple[int, str], np.ndarray] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(len(self.labels))

    def _accuracy(self, right: Any) -> np.ndarray:
        return self._bootstrap.replicates(metrics.mean, np.asarray(right, float))

    def pooled(self, by_seed: list[np.ndarray]) -> Estimate:
        return Estimate.of(self._accuracy(np.mean(by_seed, axis=0)))

    def consistency(self, first: tuple[str, int], second: tuple[str, int], imputer: str) -> Estimate:
        """Spearman's correlation of the methods' ranks, averaged over fractions and seeds."""

        def ranks(seed: int, fraction: float, order: str, retrains: int) -> pd.DataFrame:
            cells = {m: self.cells[seed, m, order, imputer, fraction]["right"][retrains] for m in METHODS}
            accuracies = pd.DataFrame({method: self._accuracy(right) for method, right in cells.items()})
            return accuracies.rank(axis=1, ascending=order == "lerf")

        places = itertools.product(range(self.design.seeds), self.design.fractions)
        # A fraction at which all methods tie has no ranking, and counts as 0.
        pairs = (
            [ranks(*place, *strategy).to_numpy()[:, None] for strategy in (first, second)] for place in places
        )
        return Estimate.of(np.mean([metrics.pcc(*pair) for pair in pairs], axis=0))

    def accuracies(self) -> pd.DataFrame:
        rows = []
        for method, order, imputer, retrains in itertools.product(
            METHODS, ORDERS, self.design.imputers, (0, 1)
        ):
            for fraction in (0.0, *self.design.fractions):
                keys = [(seed, method, order, imputer, fraction) for seed in range(self.design.seeds)]
                whole = self.clean_retrained if retrains else self.clean
                value = self.pooled(
                    [self.cells[key]["right"][retrains] for key in keys] if fraction else whole
                )
                setting = [method, order, imputer, bool(retrains), fraction]
                rows.append([*setting, *vars(value).values(), len(self.labels)])
        columns = ["method", "order", "imputer", "retrained", "fraction", "value", "ci_low", "ci_high", "n"]
        return pd.DataFrame(rows, columns=columns)
