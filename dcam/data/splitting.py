"""Seeded, stratified choices of photos."""

import collections
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from dcam.data.dataset import Photos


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


def held_out(
    labels: Sequence[Any], groups: Sequence[str] | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The positions of about `share` of each class's photos. If they have groups, none is divided."""
    if groups is None or not any(groups):
        return hold_out(strata(labels), share, rng)
    if len(set(groups)) < 2:
        return np.empty(0, int)
    names = [[str(label) for label in row if label >= 0] or [""] for row in labels]
    chosen = hold_out_groups(groups, names, share, rng)
    return np.flatnonzero([group in chosen for group in groups])


def hold_out_groups(
    groups: Sequence[str], labels: Sequence[Sequence[str]], share: float, rng: np.random.Generator
) -> set[str]:
    """Whole groups, such as days or cameras, that hold about `share` of each class.

    It is the best of many draws: first by the classes missing from a side, then by the classes' shares.
    """
    names, classes = sorted(set(groups)), sorted({label for some in labels for label in some})
    pairs = collections.Counter((g, label) for g, some in zip(groups, labels, strict=True) for label in some)
    counts = np.array([[pairs[name, label] for label in classes] for name in names])

    def flaws(chosen: np.ndarray) -> tuple[int, float]:
        shares = counts[chosen].sum(axis=0) / counts.sum(axis=0)
        return int(np.isin(shares, (0, 1)).sum()), float(np.square(shares - share).sum())

    size = max(1, round(share * len(names)))
    return {names[i] for i in min((rng.permutation(len(names))[:size] for _ in range(2000)), key=flaws)}


def sample(groups: np.ndarray, count: int, at_least: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of about `count` members, in the groups' proportions. A count of 0 takes all."""
    share = count / len(groups) if count else 1.0
    parts = [part[: max(at_least, round(share * len(part)))] for part in _shuffled(groups, rng)]
    return np.sort(np.concatenate(parts))


def sampled(photos: "Photos", count: int, at_least: int = 1) -> "Photos":
    """About `count` photos in the classes' proportions. The choice is the same in every run."""
    return photos.take(sample(strata(photos.labels), count, at_least, np.random.default_rng(0)))
