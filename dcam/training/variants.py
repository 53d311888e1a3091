"""The variants, and which of them can share a training run."""

import dataclasses
from collections.abc import Iterable, Sequence

from dcam.errors import DcamError, check_choice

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
    recipe: str = "paper"

    @property
    def predicts_level(self) -> bool:
        return self.multi_bias and self.scores_cam

    @property
    def control(self) -> str:
        """The fine-tuned variant that sees the same images."""
        return f"finetuned_{'mb' if self.multi_bias else 'sb'}_{'deep' if self.recipe == 'deep' else 'st'}"

    @property
    def counterpart(self) -> str:
        """The debiased variant of the paper's recipe that sees the same levels."""
        return "debiased_mb_mt" if self.multi_bias else "debiased_sb_mt"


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
    """None for drawn levels."""

    @property
    def trains_cam(self) -> bool:
        return self.variants[0].trains_cam

    @property
    def predicts_level(self) -> bool:
        return self.variants[0].predicts_level

    @property
    def recipe(self) -> str:
        return self.variants[0].recipe

    def model_name(self, variant: Variant) -> str:
        return f"{variant.name}_{self.level:g}" if self.level else variant.name

    @property
    def name(self) -> str:
        return self.model_name(self.variants[0])


def recipe_of(names: Iterable[str], recipe: str | None) -> str | None:
    """The recipe that the named variants need, which must not contradict the one asked for."""
    for name in names:
        check_choice("variant", name, VARIANTS)
        if VARIANTS[name].recipe == "deep":
            if recipe == "paper":
                raise DcamError(f"{name} belongs to the deep recipe, but the recipe is paper")
            recipe = recipe or "deep"
    return recipe


def jobs_for(names: Iterable[str], single_levels: Sequence[float]) -> list[Job]:
    groups: dict[tuple[float | None, bool, bool, str], list[Variant]] = {}
    for variant in map(VARIANTS.__getitem__, names):
        for level in [None] if variant.multi_bias else single_levels:
            key = (level, variant.trains_cam, variant.predicts_level, variant.recipe)
            groups.setdefault(key, []).append(variant)
    return [Job(tuple(variants), key[0]) for key, variants in groups.items()]
