"""The variants, and which of them can share a training run."""

import dataclasses
from collections.abc import Iterable, Sequence

from dcam.errors import DcamError, check_choice
from dcam.evaluation import MEAN_CAM, REGULAR, RESTORED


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
    recipe: str = "paper"

    @property
    def predicts_level(self) -> bool:
        return self.multi_bias and self.scores_cam

    @property
    def baselines(self) -> list[str]:
        """What a debiased variant is compared with. The first is its fine-tuned control."""
        peers = [other for other in VARIANTS.values() if other.multi_bias == self.multi_bias]
        control = next(other for other in peers if other.recipe == self.recipe and not other.scores_cam)
        paper = [debiased("paper", self.multi_bias)] * (self.recipe != "paper")
        return [control.name, *paper, REGULAR, RESTORED, MEAN_CAM] if self.scores_cam else []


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
        Variant("finetuned_sb_deep", multi_bias=False, recipe="deep"),
        Variant("finetuned_mb_deep", multi_bias=True, recipe="deep"),
        Variant("debiased_sb_deep", multi_bias=False, scores_cam=True, trains_cam=True, recipe="deep"),
        Variant("debiased_mb_deep", multi_bias=True, scores_cam=True, trains_cam=True, recipe="deep"),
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


def debiased(recipe: str, multi_bias: bool) -> str:
    """The name of the recipe's variant that trains through the map."""
    wanted = (recipe, multi_bias, True)
    return next(v.name for v in VARIANTS.values() if (v.recipe, v.multi_bias, v.trains_cam) == wanted)


def recipe_of(names: Iterable[str], recipe: str | None) -> str | None:
    """The recipe that the named variants need. The paper's variants can run beside those of any recipe."""
    for name in names:
        check_choice("variant", name, VARIANTS)
        if (own := VARIANTS[name].recipe) != "paper":
            if recipe == "paper":
                raise DcamError(f"{name} belongs to the {own} recipe, but the recipe is paper")
            recipe = recipe or own
    return recipe


def jobs_for(names: Iterable[str], single_levels: Sequence[float]) -> list[Job]:
    """A job for each variant and level. Variants whose gradients are the same share one."""
    groups: dict[tuple[float | None, bool, bool, str], list[Variant]] = {}
    for variant in map(VARIANTS.__getitem__, names):
        for level in [None] if variant.multi_bias else single_levels:
            key = (level, variant.trains_cam, variant.predicts_level, variant.recipe)
            groups.setdefault(key, []).append(variant)
    return [Job(tuple(variants), key[0]) for key, variants in groups.items()]
