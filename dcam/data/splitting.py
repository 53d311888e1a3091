"""Seeded, stratified choices of photos."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np


def strata(labels: Iterable[Sequence[int]]) -> np.ndarray:
    """Each photo's rarest label, or -1 if it has none. Negative labels are padding."""
    rows = [[label for label in row if label >= 0] for row in labels]
    counts = collections.Counter(label for row in rows for label in row)
    return np.array([min(row, key=lambda label: (counts[label], label), default=-1) for row in rows], int)


def _shuffled(groups: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def hold_out(groups: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The positions of `share` of each group: at least one, but never its last."""
    parts = [part[: min(max(1, round(share * len(part))), len(part) - 1)] for part in _shuffled(groups, rng)]
    return np.sort(np.concatenate(parts))


def sample(groups: np.ndarray, count: int, at_least: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of about `count` members, in the groups' proportions. A count of 0 takes all."""
    share = count / len(groups) if count else 1.0
    parts = [part[: max(at_least, round(share * len(part)))] for part in _shuffled(groups, rng)]
    return np.sort(np.concatenate(parts))
