"""The result in words."""

from collections.abc import Collection

from dcam.evaluation import MEAN_CAM, REGULAR, RESTORED
from dcam.evaluation.results import Results
from dcam.metrics.intervals import Estimate
from dcam.report.style import METRIC_NAMES
from dcam.training.variants import VARIANTS


def lead(variants: Collection[str]) -> tuple[str, str | None]:
    """The variant that a report is about, and its strongest baseline among those that were run."""
    preferred = [
        "debiased_sb_deep",
        "debiased_mb_deep",
        "debiased_sb_mt",
        "debiased_mb_mt",
        *reversed(VARIANTS),
        REGULAR,
    ]
    variant = next(name for name in preferred if name in variants)
    baselines = [*VARIANTS[variant].baselines[:1], REGULAR] if variant in VARIANTS else []
    return variant, next((name for name in baselines if name in variants and name != variant), None)


def interval(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.3f} [{estimate.low:{sign}.3f}, {estimate.high:{sign}.3f}]"


def finding(results: Results) -> tuple[str, str]:
    """The finding in a sentence, and what qualifies it. Each verdict follows from a paired interval."""
    (variant, baseline), level = lead(results.variants), results.bias.strongest
    where = f"On the test photos ({results.bias.describe(level)})"
    pcc, score = (results[variant, level, metric].value for metric in ("pcc", results.score))
    name = METRIC_NAMES[results.score]
    if baseline:
        gain = results.difference(variant, baseline, level, "pcc")
        side = verdict(gain, "closer to", "further from", "not clearly closer to")
        other = "the regular model's" if baseline == REGULAR else "fine-tuning's"
        theirs = results[baseline, level, "pcc"].value
        digits = 2 + (f"{pcc:.2f}" == f"{theirs:.2f}")
        first = (
            f"{where}, the maps of {variant} are {side} the clean photo's map than {other}: "
            f"PCC {pcc:.{digits}f} against {theirs:.{digits}f}."
        )
        second = (
            f"The paired difference from {baseline} is {interval(gain, '+')} in PCC and "
            f"{interval(results.difference(variant, baseline, level, results.score), '+')} in {name}. "
        )
    else:
        first, second = f"{where}, {variant} scores {pcc:.2f} in PCC and {score:.2f} in {name}.", ""
    side = verdict(results.difference(variant, MEAN_CAM, level, "pcc"), "above", "below", "level with")
    repaired = ""
    if (RESTORED, level, "pcc") in results:
        lead_over = results.difference(variant, RESTORED, level, "pcc")
        repaired = (
            f" With no training, {results.bias.repair} before the regular model gives "
            f"{results[RESTORED, level, 'pcc'].value:.2f}; {variant} is "
            f"{verdict(lead_over, 'above', 'below', 'level with')} that."
        )
    if (variant, level, "pcc_jpeg") in results:
        jpeg, noise = (results[variant, level, each].value for each in ("pcc_jpeg", "pcc_noise_jpeg"))
        repaired += (
            f" Once the photos are saved as JPEG its PCC is {jpeg:.2f}, and with noise too, {noise:.2f}."
        )
    return first, (
        f"{second}A constant map that never looks at the photo (mean_cam) has a PCC of "
        f"{results[MEAN_CAM, level, 'pcc'].value:.2f}; {variant} is {side} that floor.{repaired}"
    )


def verdict(difference: Estimate, higher: str, lower: str, unclear: str) -> str:
    return higher if difference.low > 0 else lower if difference.high < 0 else unclear
