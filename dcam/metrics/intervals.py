"""Bootstrap intervals over photos, or over groups of them."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.stats

RESAMPLES = 1000
FEWEST_GROUPS = 5
"""With fewer groups than this, no resampling gives an interval that holds."""
_CELLS_AT_ONCE = 2**21


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value and its 95 % percentile interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, replicates: np.ndarray) -> "Estimate":
        return cls(float(replicates[0]), *np.nanpercentile(replicates[1:], (2.5, 97.5)).tolist())


class Bootstrap:
    """Puts every statistic through the same resamples, so that the difference of two is paired."""

    def __init__(self, count: int, groups: np.ndarray | None = None) -> None:
        """With `groups`, the photos of each are drawn together, since they are not independent."""
        rng, members, drawn = np.random.default_rng(0), np.arange(count), count
        if groups is not None and len(set(groups)) > 1:
            members = np.unique(groups, return_inverse=True)[1]
            drawn = _groups_to_draw(np.bincount(members))
        units = members.max(initial=-1) + 1
        self._draws = np.ones((1 + RESAMPLES, count), np.uint8)
        for row in self._draws[1:]:
            row[:] = np.bincount(rng.integers(units, size=drawn), minlength=units)[members]

    def replicates(self, statistic: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """`statistic(*arguments, draws)` on the photos as they are, then on each resample."""
        blocks = np.array_split(self._draws, min(RESAMPLES, 1 + self._draws.size // _CELLS_AT_ONCE))
        return np.concatenate([statistic(*arguments, block) for block in blocks])


def _groups_to_draw(sizes: np.ndarray) -> int:
    """Resampling few groups gives too narrow an interval. Drawing fewer widens it to Student's.

    Groups of unequal sizes count as fewer, by Kish's formula.
    """
    freedom = max(sizes.sum() ** 2 / np.square(sizes).sum() - 1, 1)
    student = scipy.stats.t.ppf(0.975, freedom)
    return max(1, round(len(sizes) * freedom / (freedom + 1) * (1.96 / student) ** 2))
