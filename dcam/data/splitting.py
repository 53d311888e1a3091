"""Seeded, stratified choices of photos."""

import collections
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

if TYPE_CHECKING:
    from dcam.data.dataset import Photos


_MOST_GROUPS_SEARCHED = 5000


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


def linked(groups: Sequence[str], digests: Sequence[str]) -> np.ndarray:
    """A number for each photo. It is shared by those of one group, and by identical ones."""
    ties = [(photo, "group " + name) for photo, name in enumerate(groups) if name] + list(enumerate(digests))
    first: dict[str, int] = {}
    ends = np.array([(photo, first.setdefault(name, photo)) for photo, name in ties], int).reshape(-1, 2).T
    graph = scipy.sparse.coo_array((np.ones(len(ties), bool), tuple(ends)), (len(groups),) * 2)
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def held_out(
    labels: Sequence[Any],
    groups: Sequence[str],
    digests: Sequence[str],
    share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Whether each photo is among about `share` of its class. No set of `linked` photos is divided."""
    units, choices = linked(groups, digests), []
    rows = [[label for label in row if label >= 0] for row in labels]
    pooled: list[list[int]] = [[] for _ in range(units.max() + 1)]
    for unit, row in zip(units, rows, strict=True):
        pooled[unit] += row
    # Groups differ in size and mix classes, so a search balances them better than a stratified draw does.
    if all(groups) and 1 < len(pooled) <= _MOST_GROUPS_SEARCHED:
        name_of = dict(zip(units, groups, strict=True))
        names = [name_of[unit] for unit in units]
        chosen = hold_out_groups(names, [list(map(str, row)) or [""] for row in rows], share, rng)
        choices.append(np.array([name in chosen for name in names]))
    choices.append(np.isin(units, hold_out(strata(pooled), share, rng)))

    def classes_on_both_sides(is_held: np.ndarray) -> int:
        held, kept = (
            {label for n in np.flatnonzero(side) for label in rows[n]} for side in (is_held, ~is_held)
        )
        return len(held & kept)

    return max(choices, key=classes_on_both_sides)


def split_off(photos: "Photos", share: float, links_copies: bool = True) -> tuple["Photos", "Photos"]:
    """The rest, and about `share` of the photos. The choice is the same in every run."""
    rng = np.random.default_rng(0)
    is_held = held_out(
        photos.labels.tolist(), photos.group_names, photos.digests if links_copies else (), share, rng
    )
    return photos.take(np.flatnonzero(~is_held)), photos.take(np.flatnonzero(is_held))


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
