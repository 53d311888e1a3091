"""The paper's linear mixed models: participant is random, and every other factor fixed."""

import dataclasses
import functools
import itertools
import warnings

import numpy as np
import pandas as pd
import scipy.stats
from statsmodels.regression.mixed_linear_model import MixedLM

from .stimulus_set import CAMS, LEVELS

SIGNIFICANCE = 0.001
_TERMS = ["blur", "cam", "label", "time", "blur:cam", "label:blur", "label:cam", "time:blur", "time:cam"]
_MOMENT_TERMS = ["moment", "moment:blur", "moment:cam", "moment:blur:cam"]
_FEWEST_PARTICIPANTS = 5


class NoModelError(ValueError):
    """Why a measure cannot be modelled."""


@dataclasses.dataclass(frozen=True)
class Fit:
    effects: pd.DataFrame
    """A Wald F test of each term."""
    contrasts: pd.DataFrame
    """Each pair of CAM types, over all levels of blur and at each."""


def fit(ratings: pd.DataFrame, measure: str) -> Fit:
    rows = ratings.dropna(subset=measure)
    people = rows["participant"].nunique()
    if people < _FEWEST_PARTICIPANTS:
        raise NoModelError(f"too few answers: it needs {_FEWEST_PARTICIPANTS} participants, and has {people}")
    # The thirds are of trials, and the rows of a trial share its time.
    rows = rows.assign(time=np.minimum(rows["seconds"].rank(pct=True) * 3 // 1, 2))
    terms = _TERMS + (_MOMENT_TERMS if "moment" in rows and rows["moment"].nunique() > 1 else [])
    levels = {name: sorted(rows[name].unique()) for name in terms if ":" not in name}

    def design(table: pd.DataFrame) -> list[np.ndarray]:
        """Sum-to-zero coding, so that a main effect is tested at the mean of the other factors."""
        codes = {}
        for name, values in levels.items():
            one_hot = (table[name].to_numpy()[:, None] == np.array(values, object)).astype(float)
            codes[name] = one_hot[:, :-1] - one_hot[:, -1:]
        blocks = (functools.reduce(_interact, [codes[name] for name in term.split(":")]) for term in terms)
        return [np.ones((len(table), 1)), *blocks]

    blocks = design(rows)
    matrix, sizes = np.hstack(blocks), [block.shape[1] for block in blocks]
    freedom = len(rows) - matrix.shape[1] - people + 1
    is_whole = (len(levels["blur"]), len(levels["cam"])) == (len(LEVELS), len(CAMS)) and all(sizes)
    if freedom < matrix.shape[1] or not is_whole or np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        raise NoModelError(
            f"too few answers: {len(rows)} from {people} participants do not determine its "
            f"{matrix.shape[1]} coefficients"
        )
    values = rows[measure].to_numpy(float)
    if np.allclose(values, matrix @ np.linalg.lstsq(matrix, values)[0]):
        raise NoModelError("the answers do not vary within any condition")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns when participants do not differ, which is no fault.
        result = MixedLM(values, matrix, rows["participant"].to_numpy()).fit(method="powell")
    if not result.converged:
        raise NoModelError("the fit did not converge")
    beta, spread = (
        result.fe_params,
        _covariance(matrix, rows["participant"], result.cov_re[0, 0], result.scale),
    )

    effects = []
    for term, own in zip(terms, np.split(np.arange(len(beta)), np.cumsum(sizes))[1:], strict=False):
        f = beta[own] @ np.linalg.solve(spread[np.ix_(own, own)], beta[own]) / len(own)
        effects.append(
            [measure, term.replace(":", " × "), len(own), freedom, f, scipy.stats.f.sf(f, len(own), freedom)]
        )
    grid = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    cells, contrasts = np.hstack(design(grid)), []
    for blur, pair in itertools.product(
        (None, *LEVELS), itertools.combinations(("unbiased", "debiased", "biased"), 2)
    ):
        here = grid["blur"].isin(LEVELS if blur is None else [blur])
        weights = np.subtract(*(cells[here & (grid["cam"] == cam)].mean(axis=0) for cam in pair))
        value, error = weights @ beta, np.sqrt(weights @ spread @ weights)
        reach, p = (
            scipy.stats.t.ppf(0.975, freedom) * error,
            2 * scipy.stats.t.sf(abs(value) / error, freedom),
        )
        contrasts.append(
            [
                measure,
                " minus ".join(pair),
                "all" if blur is None else str(blur),
                value,
                value - reach,
                value + reach,
                p,
            ]
        )
    return Fit(
        pd.DataFrame(effects, columns=["measure", "effect", "df", "residual_df", "F", "p"]),
        pd.DataFrame(contrasts, columns=["measure", "contrast", "blur", "value", "ci_low", "ci_high", "p"]),
    )


def _interact(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _covariance(matrix: np.ndarray, groups: pd.Series, between: float, within: float) -> np.ndarray:
    """Of the fixed effects, given the fitted variances. This form holds even where `between` is 0."""
    by_person = pd.DataFrame(matrix).groupby(groups.to_numpy())
    sums, shrink = by_person.sum().to_numpy(), between / (within + by_person.size().to_numpy() * between)
    return within * np.linalg.inv(matrix.T @ matrix - sums.T @ (sums * shrink[:, None]))
