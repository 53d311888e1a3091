"""Checks of the paper's claims against a run. Each returns what was found, and whether it agrees."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from dcam.evaluation import REGULAR

if TYPE_CHECKING:
    from dcam.evaluation.results import Results

Check = Callable[["Results"], tuple[str, str]]
YES, PARTLY, NO, UNCLEAR, NOT_RUN = "yes", "in part", "no", "unclear", "not run"


class NotRunError(KeyError):
    """A figure that the run does not have."""


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement of the paper's, and the check that tests it."""

    text: str
    check: Check

    def judge(self, results: "Results") -> tuple[str, str]:
        try:
            return self.check(results)
        except NotRunError:
            return "It needs variants or levels that were not run", NOT_RUN


def _sign(low: float, high: float) -> str:
    return YES if low > 0 else NO if high < 0 else UNCLEAR


def falls_with_level(metric: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        clean, biased = (results[REGULAR, level, metric] for level in (0.0, results.bias.strongest))
        where = results.bias.describe(results.bias.strongest)
        verdict = YES if biased.high < clean.low else UNCLEAR if biased.value < clean.value else NO
        return f"{clean.value:.2f} on clean photos, {biased.value:.2f} at {where}", verdict

    return check


def ranking(metric: str, *variants: str) -> Check:
    """Whether each variant is above the next at the strongest level, by their paired interval."""

    def check(results: "Results") -> tuple[str, str]:
        level = results.bias.strongest
        gaps = [results.difference(*pair, level, metric) for pair in itertools.pairwise(variants)]
        signs = [" > " if gap.low > 0 else " < " if gap.high < 0 else " ≈ " for gap in gaps]
        values = [f"{variant} {results[variant, level, metric].value:.2f}" for variant in variants]
        found = "".join(value + sign for value, sign in zip(values, [*signs, ""], strict=True))
        verdict = (
            NO if " < " in signs else UNCLEAR if " > " not in signs else PARTLY if " ≈ " in signs else YES
        )
        return f"At {results.bias.describe(level)}: {found}", verdict

    return check


def gain_ratio(metric: str, variant: str, control: str, published: float) -> Check:
    """The most that `variant` gains over the regular model, as a multiple of what `control` gains."""

    def check(results: "Results") -> tuple[str, str]:
        levels = [level for level in results.levels(variant) if level]
        gains = {
            lv: [results.difference(name, REGULAR, lv, metric) for name in (variant, control)]
            for lv in levels
        }
        ratios = {
            level: ours.value / theirs.value for level, (ours, theirs) in gains.items() if theirs.low > 0
        }
        level = max(ratios, key=ratios.__getitem__, default=results.bias.strongest)
        if level not in gains:
            raise NotRunError(variant)
        ours, theirs = gains[level]
        found = f"{ours.value:+.2f} against {theirs.value:+.2f} at {results.bias.describe(level)}"
        better = results.difference(variant, control, level, metric).low > 0
        if not ratios:
            return f"{found}; no ratio, as fine-tuning shows no clear gain", PARTLY if better else UNCLEAR
        verdict = NO if not better else YES if ratios[level] >= published else PARTLY
        return f"{ratios[level]:.2f}× ({found})", verdict

    return check


def gain_over_regular(variant: str, published: float, at_most: bool = False) -> Check:
    """The largest relative gain in PCC over the regular model, against the paper's."""

    def check(results: "Results") -> tuple[str, str]:
        pairs = {
            x: [results[name, x, "pcc"] for name in (variant, REGULAR)] for x in results.levels(variant) if x
        }
        if not pairs:
            raise NotRunError(variant)
        gains = {x: ours.value / theirs.value - 1 for x, (ours, theirs) in pairs.items() if theirs.low > 0}
        if not gains:
            return "No ratio, as the regular model's PCC is not clearly above 0", UNCLEAR
        level = max(gains, key=gains.__getitem__)
        found = f"{gains[level]:+.0%} ({pairs[level][1].value:.2f} to {pairs[level][0].value:.2f})"
        found += f" at {results.bias.describe(level)}"
        if at_most:
            return found, YES if gains[level] < published else NO
        is_real = results.difference(variant, REGULAR, level, "pcc").low > 0
        return found, (YES if gains[level] >= published else PARTLY) if is_real else NO

    return check


def low_at_weakest(below: float) -> Check:
    """Whether the weakest bias already takes the regular model's PCC under a bound."""

    def check(results: "Results") -> tuple[str, str]:
        level = min(filter(None, results.bias.levels), key=abs)
        pcc = results[REGULAR, level, "pcc"]
        return f"{pcc.value:.2f} at {results.bias.describe(level)}", _sign(below - pcc.high, below - pcc.low)

    return check


def lowest_level_hurts_more(metric: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        low, high = results.bias.levels[0], results.bias.levels[-1]
        if not results.bias.sides:
            raise NotRunError(metric)
        gap = results.gap((REGULAR, high, metric), (REGULAR, low, metric))
        found = (
            f"{results[REGULAR, x, metric].value:.2f} at {results.bias.describe(x)}" for x in (low, high)
        )
        return ", ".join(found), _sign(gap.low, gap.high)

    return check


def side_is_harder(variant: str, harder: str, easier: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        keys = {side: (variant, None, f"bias_r2_{side}") for side in (easier, harder)}
        gap = results.gap(*keys.values())
        found = ", ".join(f"{results[key].value:.2f} for {side}" for side, key in keys.items())
        return f"R² {found}", _sign(gap.low, gap.high)

    return check


def backbone_order(variant: str, lowest: str, highest: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        key = (variant, results.bias.strongest, "pcc")
        scores = {each.backbone: each[key].value for each in (results, *results.compared)}
        order = sorted(scores, key=scores.__getitem__)
        hits = (order[0] == lowest) + (order[-1] == highest)
        verdict = (NO, PARTLY, YES)[hits] if {lowest, highest} <= set(order) else NOT_RUN
        return f"{variant}: " + ", ".join(f"{name} {scores[name]:.2f}" for name in order), verdict

    return check


def predicts_level(variant: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        fit = results[variant, None, "bias_r2"]
        verdict = YES if fit.low > 0.5 else PARTLY if fit.low > 0 else NO
        return f"R² {fit.value:.2f} [{fit.low:.2f}, {fit.high:.2f}] for {variant}", verdict

    return check


BEATS_FINE_TUNING = (
    Claim(
        "At one level, debiasing beats fine-tuning in PCC.",
        ranking("pcc", "debiased_sb_mt", "finetuned_sb_st"),
    ),
    Claim("So it does for all levels at once.", ranking("pcc", "debiased_mb_mt", "finetuned_mb_st")),
)
BEATS_CONSTANT = Claim(
    "Not tested in the paper: the debiased map beats a constant one.",
    ranking("pcc", "debiased_sb_mt", "mean_cam"),
)
