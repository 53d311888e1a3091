"""The paper's linear mixed models: participant and trial are random, and every other factor fixed."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.stats

from .nested_fit import NestedFit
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
    """An F test of each term."""
    contrasts: pd.DataFrame
    """Each pair of CAM types, over all levels of blur and at each."""
    summary: dict[str, float]
    """The R², and the Debiased-CAM minus the Biased-CAM on blurred photos."""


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
    owners, trials = (
        rows.groupby(keys).ngroup().to_numpy() for keys in ("participant", ["participant", "trial"])
    )
    model, effects = NestedFit(matrix, values, owners, trials), []
    for term, weights in zip(terms, np.split(np.eye(sum(sizes)), np.cumsum(sizes))[1:], strict=False):
        test = model.test(weights)
        figures = (len(weights), round(test.residual_df), test.f, test.p, test.df)
        effects.append([measure, term.replace(":", " × "), *figures])
    grid = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    cells = np.hstack(design(grid))

    def contrast(pair: Sequence[str], blurs: Sequence[int]) -> dict[str, float]:
        here = grid["blur"].isin(blurs)
        weights = np.subtract(*(cells[here & (grid["cam"] == cam)].mean(axis=0) for cam in pair))
        value, test = weights @ model.coefficients, model.test(weights[None])
        reach = scipy.stats.t.ppf(0.975, test.residual_df) * test.error
        return {"value": value, "ci_low": value - reach, "ci_high": value + reach, "p": test.p}

    contrasts = [
        {"measure": measure, "contrast": " minus ".join(pair), "blur": name} | contrast(pair, blurs)
        for name, blurs in {"all": LEVELS, **{str(level): [level] for level in LEVELS}}.items()
        for pair in itertools.combinations(("unbiased", "debiased", "biased"), 2)
    ]
    fits = dict(zip(("r2_fixed", "r2"), model.r_squared(), strict=True))
    return Fit(
        pd.DataFrame(effects, columns=["measure", "effect", "df", "residual_df", "F", "p", "effective_df"]),
        pd.DataFrame(contrasts),
        fits | contrast(("debiased", "biased"), LEVELS[1:]),
    )


def _interact(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
