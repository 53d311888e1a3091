"""A run's result: one line, a small table against every rival, and whether to ship."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from dcam.biases import Bias
from dcam.evaluation import CENTRE, MEAN_CAM, REGULAR, RESTORED, readable
from dcam.evaluation.results import Results
from dcam.report import finding
from dcam.report.finding import lead, side

_STEADY_PCC = 0.9
_SIMULATED = (
    "That does not show that it helps your camera. Before you ship, settle it on {} from there that were not "
    "trained on: `dcam {} --model=THIS --data=THOSE --out=settled`."
)
_SETTLED_BY = {True: ("labelled photos", "audit"), False: ("pairs of a clean and a poor photo", "evaluate")}
_FAULTS = {"camera": "camera faults", "colour_temperature": "a colour cast", "day_to_night": "nightfall"}
_FAULTS |= {"jpeg": "JPEG compression", "pairs": "real degradation"}
_MEASURES = {"pcc": "Heatmaps’ match", "pcc_predicted": "Match for its own answer", "accuracy": "Accuracy"}
_MEASURES |= {"bleu4": "BLEU-4", "agreement": "Answers as for the clean photo"}
_MEASURES |= {"value_error": "Error against the clean photo’s value"}
_MEASURES |= {"pointing": "Peak on the object", "box_share": "Share on the object"}


@dataclasses.dataclass(frozen=True)
class Conclusion:
    headline: str
    advice: str
    table: list[list[str]]
    """Its first row names the models. A star marks a rival that is clearly ahead."""
    on_clean: str = ""


class _Row(NamedTuple):
    results: Results
    level: float
    metric: str

    def side(self, variant: str, rival: str) -> int:
        """1 if the variant is clearly ahead, -1 if the rival is, and otherwise 0."""
        is_measured = (rival, self.level, self.metric) in self.results
        pair = (rival, variant) if self.metric == "value_error" else (variant, rival)  # Less error is better.
        return side(self.results.difference(*pair, self.level, self.metric)) if is_measured else 0

    def cells(self, variant: str, models: Sequence[str], names_fault: bool) -> list[str]:
        bias = self.results.bias
        where = (
            f"{fault_name(bias)}, {bias.describe(self.level)}" if names_fault else bias.describe(self.level)
        )
        cells = [f"{_MEASURES[self.metric]} ({where if self.level else 'clean'})"]
        for name in models:
            key, star = (name, self.level, self.metric), " *" if self.side(variant, name) < 0 else ""
            cells.append(f"{self.results[key].value:.2f}{star}" if key in self.results else "–")
        return cells


def conclude(by_bias: Sequence[Results]) -> Conclusion:
    first = by_bias[0]
    variant, trained = lead(first.variants), finding.rivals(first.variants)
    rivals = [*trained, *(name for name in (RESTORED, MEAN_CAM) if name in first.variants)]
    rivals += [CENTRE] if (CENTRE, first.bias.strongest, "pointing") in first else []
    # A model for one level has no clean figures of its own, and the clean photos are the same for every bias.
    has_clean = not first.is_for_one_level(variant)
    rows = [
        _Row(results, level, metric)
        for results in by_bias
        for level in sorted(results.levels(variant), key=abs, reverse=True)
        for metric in _MEASURES
        if (variant, level, metric) in results and (level or (has_clean and results is first))
    ]
    # The strongest level always shows, as do the clean photos and whatever a rival wins.
    lost = [row for row in rows if any(row.side(variant, rival) < 0 for rival in rivals)]
    usual = [row for row in rows if row.level in (0, row.results.bias.strongest)]
    brief = [row for row in usual if row.metric == "pcc" or row.results is first]
    shown = [row for row in rows if row in brief or (row in lost and variant != REGULAR)]
    models = [variant, *rivals]
    table = [["", *map(readable, models)], *(row.cells(variant, models, len(by_bias) > 1) for row in shown)]
    faults = fault_name(first.bias) if len(by_bias) == 1 else "faults"
    faults = f"simulated {faults.removeprefix('a ')}" if first.bias.is_continuous else faults
    if variant == REGULAR:
        return Conclusion(*_of_original(by_bias, faults), table)
    on_clean = ""
    if has_clean and REGULAR in rivals and (key := (variant, 0.0, "agreement")) in first:
        on_clean = (
            f"On clean test photos, {1 - first[key].value:.1%} of its answers differ from the original’s."
        )
    return Conclusion(*_of_trained(rows, variant, bool(lost), faults), table, on_clean)


def fault_name(bias: Bias) -> str:
    return _FAULTS.get(bias.name, bias.name.replace("_", " "))


def _of_original(by_bias: Sequence[Results], faults: str) -> tuple[str, str]:
    # Empty maps keep even the clean photos' PCC below 1, and are not the fault's doing.
    steady = _STEADY_PCC * by_bias[0][REGULAR, 0.0, "pcc"].value
    pccs = [results[REGULAR, level, "pcc"] for results in by_bias for level in results.bias.levels if level]
    if any(pcc.high < steady for pcc in pccs):
        return f"This model’s heatmaps have a problem under {faults}.", "`dcam train` debiases it."
    if any(pcc.low < steady for pcc in pccs):
        return f"It is unclear whether this model’s heatmaps hold under {faults}.", "Test more photos."
    return f"This model’s heatmaps hold under {faults}.", "It needs no debiasing for these levels."


def _of_trained(rows: Sequence[_Row], variant: str, has_lost: bool, faults: str) -> tuple[str, str]:
    first, what = rows[0].results, "Debiasing" if variant.startswith("debiased") else "Fine-tuning"
    if REGULAR not in first.variants:
        advice = "Before you ship, compare the two with `dcam evaluate` on clean photos."
        return f"The original model is not here, so the gain under {faults} is not known.", advice
    maps = {row.side(variant, REGULAR) for row in rows if row.metric == "pcc"}
    if 1 not in maps:
        outcome = "makes the heatmaps worse" if -1 in maps else "does not clearly improve the heatmaps"
        return f"{what} {outcome} under {faults}.", "Do not ship this model."
    headline = f"{what} improves the heatmaps under {faults}, "
    headline += "but is behind a rival where the table has a star." if has_lost else "at no clear cost."
    if _Row(first, first.bias.strongest, "pcc").side(variant, MEAN_CAM) <= 0:
        return (
            headline,
            "Do not ship it for the strongest level: it does not beat a map that ignores the photo.",
        )
    if first.bias.is_continuous:
        return headline, _SIMULATED.format(*_SETTLED_BY[first.task.classifies])
    return headline, "Ship it only if you can bear those costs." if has_lost else "It is worth shipping."
