"""The variants, and which of them can share a training run."""

import dataclasses
from collections.abc import Iterable, Sequence

from dcam.evaluation import CENTRE, MEAN_CAM, REGULAR, RESTORED


@dataclasses.dataclass(frozen=True)
class Variant:
    """One of the paper's models, or its counterpart in another recipe.

    In a name, `sb` and `mb` mean single-bias and multi-bias, and `st` and `mt` single-task and multi-task.
    """

    name: str
    multi_bias: bool
    """Trains on drawn levels, rather than one model for each level."""
    scores_cam: bool = False
    """The terms that compare it with the teacher count in its validation loss, which picks the epoch."""
    trains_cam: bool = False
    """Those terms also have a gradient."""
    is_deep: bool = False
    """Whether it belongs to the recipes that reach below the last block, and not to the paper's."""
    continues: bool = False
    """Whether it trains on from another job, whose new layers are started already."""

    @property
    def predicts_level(self) -> bool:
        return self.multi_bias and self.scores_cam

    @property
    def baselines(self) -> list[str]:
        """What a debiased variant is compared with. The first is its fine-tuned control."""
        peers = [other for other in VARIANTS.values() if other.multi_bias == self.multi_bias]
        control = next(other for other in peers if other.is_deep == self.is_deep and not other.scores_cam)
        paper = [debiased(False, self.multi_bias)] if self.is_deep else []
        return [control.name, *paper, REGULAR, RESTORED, MEAN_CAM, CENTRE] if self.scores_cam else []


TEACHER = Variant(REGULAR, multi_bias=False)
NEW_HEAD = Variant("new_head", multi_bias=False)
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("finetuned_sb_st", multi_bias=False),
        Variant("finetuned_mb_st", multi_bias=True),
        Variant("debiased_sb_st", multi_bias=False, scores_cam=True),
        Variant("debiased_mb_st", multi_bias=True, scores_cam=True),
        Variant("debiased_sb_mt", multi_bias=False, scores_cam=True, trains_cam=True),
        Variant("debiased_mb_mt", multi_bias=True, scores_cam=True, trains_cam=True),
        Variant("finetuned_sb_deep", multi_bias=False, is_deep=True),
        Variant("finetuned_mb_deep", multi_bias=True, is_deep=True),
        Variant("debiased_sb_deep", multi_bias=False, scores_cam=True, trains_cam=True, is_deep=True),
        Variant("debiased_mb_deep", multi_bias=True, scores_cam=True, trains_cam=True, is_deep=True),
    )
}


@dataclasses.dataclass(frozen=True)
class Job:
    """One training run. Its variants take the same steps, and differ only in the epoch that they keep."""

    variants: tuple[Variant, ...]
    level: float | None
    """The one level that it trains on, or None to draw a level for each photo."""

    @property
    def variant(self) -> Variant:
        """The first variant, which stands for all of them in the steps that they share."""
        return self.variants[0]

    def model_name(self, variant: Variant) -> str:
        return f"{variant.name}_{self.level:g}" if self.level else variant.name

    @property
    def name(self) -> str:
        return self.model_name(self.variant)


def debiased(is_deep: bool, multi_bias: bool) -> str:
    """The name of the variant that trains through the map."""
    wanted = (is_deep, multi_bias, True)
    return next(v.name for v in VARIANTS.values() if (v.is_deep, v.multi_bias, v.trains_cam) == wanted)


def jobs_for(names: Iterable[str], single_levels: Sequence[float]) -> list[Job]:
    """A job for each variant and level. Variants whose gradients are the same share one."""
    groups: dict[tuple[float | None, bool, bool, bool], list[Variant]] = {}
    for variant in map(VARIANTS.__getitem__, names):
        for level in [None] if variant.multi_bias else single_levels:
            key = (level, variant.trains_cam, variant.predicts_level, variant.is_deep)
            groups.setdefault(key, []).append(variant)
    return [Job(tuple(variants), key[0]) for key, variants in groups.items()]
