"""Checks of the paper's claims against a run. Each returns what was found, and whether it agrees."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from dcam.evaluation import LEADING, MEAN_CAM, REGULAR, NotRunError, readable
from dcam.metrics.intervals import Estimate

if TYPE_CHECKING:
    from dcam.evaluation.results import Results

Check = Callable[["Results"], tuple[str, str]]
YES, PARTLY, NO, UNCLEAR, NOT_RUN = "yes", "in part", "no", "unclear", "not run"


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement of the paper's, and the check that tests it."""

    text: str
    check: Check

    def judge(self, results: "Results") -> tuple[str, str]:
        try:
            return self.check(results)
        except NotRunError as error:
            variant, level = error.args
            if variant not in results.variants:
                return f"It needs “{readable(variant)}”: add {variant} to --variants", NOT_RUN
            where = "more levels" if level is None else results.bias.describe(level)
            return f"It needs “{readable(variant)}” at {where}", NOT_RUN


def _sign(low: float, high: float) -> str:
    return YES if low > 0 else NO if high < 0 else UNCLEAR


def _all_of(gaps: Sequence[Estimate]) -> str:
    """The verdict on a claim that every one of these differences is positive."""
    signs = {_sign(gap.low, gap.high) for gap in gaps}
    return NO if NO in signs else PARTLY if len(signs) > 1 else signs.pop()


def _gain(gain: Estimate, is_as_large: bool) -> str:
    """A clear gain that is smaller than the paper's agrees with it in part."""
    return PARTLY if gain.low > 0 and not is_as_large else _sign(gain.low, gain.high)


def falls_with_level(metric: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        clean, biased = (results[REGULAR, level, metric] for level in (0.0, results.bias.strongest))
        where = results.bias.describe(results.bias.strongest)
        fall = results.gap((REGULAR, 0.0, metric), (REGULAR, results.bias.strongest, metric))
        return f"{clean.value:.2f} on clean photos, {biased.value:.2f} at {where}", _sign(fall.low, fall.high)

    return check


def ranking(metric: str, *variants: str) -> Check:
    """Whether each variant is above the next at the strongest level, by their paired interval."""

    def check(results: "Results") -> tuple[str, str]:
        level = results.bias.strongest
        gaps = [results.difference(*pair, level, metric) for pair in itertools.pairwise(variants)]
        signs = [" > " if gap.low > 0 else " < " if gap.high < 0 else " ≈ " for gap in gaps]
        values = [f"{readable(variant)}: {results[variant, level, metric].value:.2f}" for variant in variants]
        found = "".join(value + sign for value, sign in zip(values, [*signs, ""], strict=True))
        verdict = _all_of(gaps)
        return f"At {results.bias.describe(level)}. {found}", verdict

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
            raise NotRunError(variant, level)
        ours, theirs = gains[level]
        found = f"{ours.value:+.2f} against {theirs.value:+.2f} at {results.bias.describe(level)}"
        lead = results.difference(variant, control, level, metric)
        if not ratios:
            return f"{found}; no ratio, as fine-tuning shows no clear gain", _gain(lead, False)
        return f"{ratios[level]:.2f}× ({found})", _gain(lead, ratios[level] >= published)

    return check


def gain_over_regular(variant: str, published: float, at_most: bool = False) -> Check:
    """The largest relative gain in PCC over the regular model, against the paper's."""

    def check(results: "Results") -> tuple[str, str]:
        pairs = {
            x: [results[name, x, "pcc"] for name in (variant, REGULAR)] for x in results.levels(variant) if x
        }
        if not pairs:
            raise NotRunError(variant, results.bias.strongest)
        gains = {x: ours.value / theirs.value - 1 for x, (ours, theirs) in pairs.items() if theirs.low > 0}
        if not gains:
            return "No ratio, as the regular model's PCC is not clearly above 0", UNCLEAR
        level = max(gains, key=gains.__getitem__)
        found = f"{gains[level]:+.0%} ({pairs[level][1].value:.2f} to {pairs[level][0].value:.2f})"
        found += f" at {results.bias.describe(level)}"
        if at_most:
            ours, theirs = (results.replicates((name, level, "pcc")) for name in (variant, REGULAR))
            room = Estimate.of((1 + published) * theirs - ours)
            return found, _sign(room.low, room.high)
        return found, _gain(results.difference(variant, REGULAR, level, "pcc"), gains[level] >= published)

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
            raise NotRunError(REGULAR, None)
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
        scores = {each.backbone: each.replicates(key) for each in (results, *results.compared)}
        order = sorted(scores, key=lambda name: scores[name][0])
        found = ", ".join(f"{name} {scores[name][0]:.2f}" for name in order)
        if missing := [name for name in (lowest, highest) if name not in scores]:
            return f"It needs the backbone {' and '.join(missing)}. The others have {found}", NOT_RUN
        pairs = [(name, lowest) for name in order] + [(highest, name) for name in order]
        return found, _all_of([Estimate.of(scores[a] - scores[b]) for a, b in pairs if a != b])

    return check


def predicts_level(variant: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        fit = results[variant, None, "bias_r2"]
        return f"R² {fit.value:.2f} [{fit.low:.2f}, {fit.high:.2f}]", _gain(fit, fit.low > 0.5)

    return check


def _beats_constant(results: "Results") -> tuple[str, str]:
    variant = next((name for name in LEADING if name in results.variants), "debiased_sb_mt")
    return ranking("pcc", variant, MEAN_CAM)(results)


BEATS_FINE_TUNING = (
    Claim(
        "At one level, debiasing beats fine-tuning in PCC.",
        ranking("pcc", "debiased_sb_mt", "finetuned_sb_st"),
    ),
    Claim("So it does for all levels at once.", ranking("pcc", "debiased_mb_mt", "finetuned_mb_st")),
)
BEATS_CONSTANT = Claim("Not tested in the paper: the debiased map beats a constant one.", _beats_constant)
