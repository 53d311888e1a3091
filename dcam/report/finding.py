"""What every report's words rest on: the variant that it is about, and its intervals."""

from collections.abc import Collection

from dcam.evaluation import LEADING, REGULAR
from dcam.metrics.intervals import Estimate
from dcam.training.variants import VARIANTS


def lead(variants: Collection[str]) -> tuple[str, str | None]:
    """The variant that a report is about, and its strongest baseline among those that were run."""
    variant = next(name for name in (*LEADING, *reversed(VARIANTS), REGULAR) if name in variants)
    baselines = [*VARIANTS[variant].baselines[:1], REGULAR] if variant in VARIANTS else []
    return variant, next((name for name in baselines if name in variants and name != variant), None)


def interval(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.3f} [{estimate.low:{sign}.3f}, {estimate.high:{sign}.3f}]"


def side(difference: Estimate) -> int:
    """A difference counts if its paired interval leaves out zero, and it is at least 0.01."""
    return (difference.low > 0) - (difference.high < 0) if abs(difference.value) >= 0.01 else 0


def verdict(difference: Estimate, higher: str, lower: str, unclear: str) -> str:
    return higher if difference.low > 0 else lower if difference.high < 0 else unclear
