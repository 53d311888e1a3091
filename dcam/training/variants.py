"""The paper's variants, and which of them can share a training run."""

import dataclasses
from collections.abc import Iterable, Sequence

REGULAR, MEAN_CAM = "regular", "mean_cam"


@dataclasses.dataclass(frozen=True)
class Variant:
    name: str
    multi_bias: bool
    """Trains on drawn levels, rather than one model for each level."""
    scores_cam: bool = False
    """Its loss has the CAM term, so that term helps to pick the epoch."""
    trains_cam: bool = False
    """The CAM term has a gradient."""

    @property
    def predicts_level(self) -> bool:
        return self.multi_bias and self.scores_cam

    @property
    def control(self) -> str:
        """The fine-tuned variant that sees the same images."""
        return "finetuned_mb_st" if self.multi_bias else "finetuned_sb_st"


TEACHER = Variant(REGULAR, multi_bias=False)
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("finetuned_sb_st", multi_bias=False),
        Variant("finetuned_mb_st", multi_bias=True),
        Variant("debiased_sb_st", multi_bias=False, scores_cam=True),
        Variant("debiased_mb_st", multi_bias=True, scores_cam=True),
        Variant("debiased_sb_mt", multi_bias=False, scores_cam=True, trains_cam=True),
        Variant("debiased_mb_mt", multi_bias=True, scores_cam=True, trains_cam=True),
    )
}


@dataclasses.dataclass(frozen=True)
class Job:
    """One training run. Its variants take the same steps, and differ only in the epoch that they keep."""

    variants: tuple[Variant, ...]
    level: float | None
    """None for drawn levels."""

    @property
    def trains_cam(self) -> bool:
        return self.variants[0].trains_cam

    @property
    def predicts_level(self) -> bool:
        return self.variants[0].predicts_level

    def model_name(self, variant: Variant) -> str:
        return f"{variant.name}_{self.level:g}" if self.level else variant.name

    @property
    def name(self) -> str:
        return self.model_name(self.variants[0])


def jobs_for(names: Iterable[str], single_levels: Sequence[float]) -> list[Job]:
    groups: dict[tuple[float | None, bool, bool], list[Variant]] = {}
    for variant in map(VARIANTS.__getitem__, names):
        for level in [None] if variant.multi_bias else single_levels:
            groups.setdefault((level, variant.trains_cam, variant.predicts_level), []).append(variant)
    return [Job(tuple(variants), level) for (level, _, _), variants in groups.items()]
