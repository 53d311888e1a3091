"""A linear mixed model with random intercepts for participants and for their trials, and its tests.

The three rows of a trial share one selection, and how alike they are depends on how alike that trial's maps
are. No few variances describe that. So the tests take their errors from how participants differ from each
other, which holds however one participant's rows depend on each other.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.stats

_LEAST_NOISE = 0.25


class Test(NamedTuple):
    f: float
    df: float
    residual_df: float
    p: float
    error: float
    """The standard error, if one row was tested."""


class NestedFit:
    """Fits by REML. `people` and `trials` number each row's participant and trial from 0.

    Attributes:
        coefficients: the fixed effects.
        variances: between participants, between a participant's trials, and within a trial.
    """

    def __init__(
        self, matrix: np.ndarray, values: np.ndarray, people: np.ndarray, trials: np.ndarray
    ) -> None:
        self._table, self._people, self._trials = np.c_[matrix, values], people, trials
        self.count, freedom = people.max() + 1, len(values) - matrix.shape[1]
        has_repeats = trials.max() + 1 < len(values)  # With one row a trial, two of the variances are one.

        def deviance(spreads: np.ndarray) -> float:
            table, log_determinant = self._whitened(spreads**2 * (1, has_repeats))
            logs = 2 * np.log(np.diag(np.linalg.cholesky(table.T @ table)))
            return log_determinant + logs[:-1].sum() + freedom * logs[-1]

        best = scipy.optimize.minimize(deviance, (0.5, 0.5), method="L-BFGS-B", bounds=[(1e-3, 1e3)] * 2)
        ratios = best.x**2 * (1, has_repeats)
        table = self._whitened(ratios)[0]
        inputs, outputs = table[:, :-1], table[:, -1]
        self._unscaled = np.linalg.inv(inputs.T @ inputs)
        self.coefficients = self._unscaled @ inputs.T @ outputs
        residuals = outputs - inputs @ self.coefficients
        self.variances = np.r_[ratios, 1] * (residuals @ residuals) / freedom
        self._explained = np.var(matrix @ self.coefficients)
        self._pulls = np.array(
            [self._pull(inputs[people == n], residuals[people == n]) for n in range(self.count)]
        )

    def _whitened(self, ratios: np.ndarray) -> tuple[np.ndarray, float]:
        """The table with independent rows, and the log-determinant of their covariance before."""
        table, log_determinant = np.c_[self._table, np.ones(len(self._table))], 0.0
        for groups, ratio in ((self._trials, ratios[1]), (self._people, ratios[0])):
            # The last column is how a group's intercept shows in the rows, after the steps so far.
            loads = scipy.sparse.csr_array((table[:, -1], (groups, np.arange(len(groups)))))
            sizes = loads @ table[:, -1]
            shrinkage = (1 - 1 / np.sqrt(1 + ratio * sizes)) / sizes
            table = table - loads.T @ (shrinkage[:, None] * (loads @ table))
            log_determinant += np.log1p(ratio * sizes).sum()
        return table[:, :-1], log_determinant

    def _pull(self, inputs: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """What one participant adds to the coefficients' error.

        The fit has shrunk their residuals, which is undone as in Bell and McCaffrey (2002).
        """
        left, directions = np.linalg.eigh(np.eye(len(inputs)) - inputs @ self._unscaled @ inputs.T)
        gains = np.where(left > 1e-8, np.abs(left), np.inf) ** -0.5
        return self._unscaled @ inputs.T @ directions @ (gains * (directions.T @ residuals))

    def r_squared(self) -> tuple[float, float]:
        """Of the fixed effects, and with the random ones too (Nakagawa and Schielzeth 2013)."""
        total = self._explained + self.variances.sum()
        return self._explained / total, 1 - self.variances[-1] / total

    def test(self, weights: np.ndarray) -> Test:
        """Whether `weights @ coefficients` is zero in every row.

        It is an F test with Box's (1954) correction: rows whose errors are unequal count as fewer.
        """
        root = np.linalg.cholesky(weights @ self._unscaled @ weights.T)
        scaled = np.linalg.solve(root, weights)
        effect, pulls = scaled @ self.coefficients, self._pulls @ scaled.T
        products = pulls @ pulls.T
        # Where hardly any answer varies, the participants' spread is no guide, so the model's sets a floor.
        noise = max(np.trace(products), _LEAST_NOISE * self.variances[-1] * len(weights))
        others = np.square(products).sum() - np.square(np.diag(products)).sum()
        df = float(np.clip(noise**2 * (1 - 1 / self.count) / max(others, 1e-300), 1, len(weights)))
        f, residual_df = effect @ effect / noise, df * (self.count - 1)
        return Test(f, df, residual_df, scipy.stats.f.sf(f, df, residual_df), np.sqrt(noise) * root[0, 0])
