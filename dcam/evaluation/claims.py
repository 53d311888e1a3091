"""Checks of the paper's claims against a run. Each returns what was found, and whether it agrees."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from dcam.training.variants import REGULAR

if TYPE_CHECKING:
    from dcam.evaluation.results import Results

Check = Callable[["Results"], tuple[str, str]]
YES, PARTLY, NO, UNCLEAR = "yes", "in part", "no", "unclear"


class NotRunError(KeyError):
    """A figure that the run does not have."""


@dataclasses.dataclass(frozen=True)
class Claim:
    text: str
    check: Check

    def judge(self, results: "Results") -> tuple[str, str]:
        try:
            return self.check(results)
        except NotRunError:
            return "It needs variants that were not trained", "not run"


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


def predicts_level(variant: str) -> Check:
    def check(results: "Results") -> tuple[str, str]:
        fit = results[variant, None, "bias_r2"]
        verdict = YES if fit.low > 0.5 else PARTLY if fit.low > 0 else NO
        return f"R² {fit.value:.2f} [{fit.low:.2f}, {fit.high:.2f}] for {variant}", verdict

    return check
