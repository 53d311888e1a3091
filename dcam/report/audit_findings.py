"""What an audit found, in plain words. The gravest finding comes first."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dcam.data.imagenet import NAMES
from dcam.evaluation import REGULAR
from dcam.evaluation.audit import NOTHING, Audit
from dcam.models.trust import LEAST_TRUSTED
from dcam.report.finding import side
from dcam.report.style import METRIC_NAMES

_FEWEST, _MOST_TOLD = 5, 5
# A class's maps are on its objects if they can hold this much more there than an even map does.
_CLEAR_GAIN = 0.1
_OFTEN = 0.1
_EDGES = ("top", "bottom", "left", "right")


def name_of(number: int, classes: Sequence[str]) -> str:
    return "nothing" if number == NOTHING else NAMES.get(classes[number], classes[number])


def findings(audit: Audit) -> list[str]:
    cases, found = audit.cases[audit.variant], []
    for kind in (
        _collapse,
        _off_the_object if audit.objects else _fixed_spots,
        _confusions,
        _empty_maps,
        _distrust,
    ):
        lines = list(kind(cases, audit))
        rest = [f"So it is for {len(lines) - _MOST_TOLD} more; see the tables."] if lines[_MOST_TOLD:] else []
        found += lines[:_MOST_TOLD] + rest
    return found


def _collapse(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    shares = cases["answer"].value_counts(normalize=True)
    answer, true_share = shares.index[0], (cases["label"] == shares.index[0]).mean()
    if len(cases) >= 2 * _FEWEST and shares[answer] > 0.6 and shares[answer] > true_share + 0.3:
        yield (
            f"The model answers “{name_of(answer, audit.classes)}” for {shares[answer]:.0%} of the photos, "
            f"although that is right for only {true_share:.0%}."
        )


def _off_the_object(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    """A class is accused only if its maps do no better than an even one, on enough photos to tell."""
    marked = cases.dropna(subset="box_share").assign(gain=lambda rows: rows["box_share"] - rows["area"])
    groups = marked.groupby("label")
    table = groups.mean().assign(count=groups.size(), most=groups["gain"].mean() + 2 * groups["gain"].sem())
    room = 1 - table["area"]
    accused = table[(table["count"] >= _FEWEST) & (room > 0.2) & (table["gain"] < 0.02 * room)]
    for label, row in accused[accused["most"] < _CLEAR_GAIN].sort_values("gain").iterrows():
        how = (
            "It is right, but for another reason"
            if row["is_right"] >= 0.8
            else "It may rely on something else"
        )
        yield (
            f"The maps of “{name_of(label, audit.classes)}” are no more on the object than chance: "
            f"{row['box_share']:.0%} of a map lies on it, and it fills {row['area']:.0%} of the photo. {how}."
        )


def _fixed_spots(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    """Without boxes, a mark or a caption shows as a peak that stays in one place at the edge."""
    shape = audit.answers[audit.variant].cams.shape[2:]
    for label, rows in cases[~cases["is_empty"]].groupby("label"):
        shares = rows["peak"].value_counts(normalize=True)
        row, column = np.divide(
            np.unravel_index(shares.index[0], shape), np.maximum(np.subtract(shape, 1), 1)
        )
        edges = [
            name for name, gap in zip(_EDGES, (row, 1 - row, column, 1 - column), strict=True) if gap < 0.15
        ]
        if len(rows) >= 2 * _FEWEST and shares.iloc[0] >= 0.7 and edges and min(shape) > 3:
            yield (
                f"{shares.iloc[0]:.0%} of the maps of “{name_of(label, audit.classes)}” peak in one spot, "
                f"at the {' '.join(edges)}. Look for a mark there that gives the class away."
            )


def _confusions(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    totals = cases["label"].value_counts()
    counts = cases[~cases["is_right"]].value_counts(["label", "answer"])
    for (label, answer), count in sorted(
        counts.items(), key=lambda item: -item[1] / (totals[item[0][0]] + 10)
    ):
        if count >= 3 and count >= _OFTEN * totals[label]:
            what = "missed" if answer == NOTHING else f"taken for “{name_of(answer, audit.classes)}”"
            yield f"“{name_of(label, audit.classes)}” is {what} in {count:,} of its {totals[label]:,} photos."


def _empty_maps(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    if cases["is_empty"].mean() >= _OFTEN / 2:
        yield f"{cases['is_empty'].mean():.0%} of the maps are empty: nothing speaks for the true label."


def _distrust(cases: pd.DataFrame, audit: Audit) -> Iterator[str]:
    if (
        audit.trust is not None
        and (share := (audit.trust[audit.is_counted] < LEAST_TRUSTED).mean()) >= _OFTEN
    ):
        yield f"The model itself warns against {share:.0%} of its answers: their trust is under 0.5."


def verdict(audit: Audit) -> str:
    """Whether to ship a debiased model in place of its original. It is empty for any other model."""
    gains = {metric: gain for metric in audit.metrics if (gain := audit.gain(REGULAR, metric))}
    ahead, behind = (
        ", ".join(
            METRIC_NAMES[metric].lower().replace("pr auc", "PR AUC")
            for metric, gain in gains.items()
            if side(gain) == sign
        )
        for sign in (1, -1)
    )
    if not ahead:
        outcome = (
            f"is behind its original in {behind}" if behind else "does not clearly differ from its original"
        )
        return f"On these photos the model {outcome}, so they give no reason to ship it." if gains else ""
    if ahead == "PR AUC":
        return "On these photos the model is ahead in PR AUC alone, which is no reason to ship it."
    advice = (
        f"but behind in {behind}. Ship it only if you can bear that"
        if behind
        else "so it is worth shipping for such photos"
    )
    return f"On these photos the model is ahead of its original in {ahead}, {advice}."
