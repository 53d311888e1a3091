"""What every report's words rest on: the variant that it is about, and its intervals."""

from collections.abc import Collection

from dcam.evaluation import LEADING, REGULAR
from dcam.metrics.intervals import Estimate
from dcam.training.variants import VARIANTS, debiased


def lead(variants: Collection[str]) -> str:
    """The variant that a report is about."""
    return next(name for name in (*LEADING, *reversed(VARIANTS), REGULAR) if name in variants)


def rivals(variants: Collection[str]) -> list[str]:
    """The models that the leading one is shown beside: the original, a fine-tuned one, and the paper's."""
    variant = lead(variants)
    if variant not in VARIANTS or not VARIANTS[variant].baselines:
        return [REGULAR] if REGULAR in variants and variant != REGULAR else []
    paper = VARIANTS[debiased(False, VARIANTS[variant].multi_bias)]
    controls = [name for name in (VARIANTS[variant].baselines[0], paper.baselines[0]) if name in variants]
    return [name for name in (REGULAR, *controls[:1], paper.name) if name in variants and name != variant]


def interval(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.3f} [{estimate.low:{sign}.3f}, {estimate.high:{sign}.3f}]"


def side(difference: Estimate) -> int:
    """A difference counts if its paired interval leaves out zero, and it is at least 0.01."""
    return (difference.low > 0) - (difference.high < 0) if abs(difference.value) >= 0.01 else 0


def verdict(difference: Estimate, higher: str, lower: str, unclear: str) -> str:
    return higher if difference.low > 0 else lower if difference.high < 0 else unclear
