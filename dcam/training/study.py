"""A study's declaration, and its way to a plan."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from dcam.errors import DcamError, UnreachableError, check_choice
from dcam.evaluation.claims import Claim
from dcam.progress import log
from dcam.training.settings import preset_settings
from dcam.training.variants import VARIANTS, recipe_of

if TYPE_CHECKING:
    from dcam.training.plan import Plan

Fetched = TypeVar("Fetched")
PAPER_BACKBONE, SPARE_BACKBONE, SPARE_DATA = "inception_v3", "resnet18", "scenes"
MAX_SEEDS = 100


@dataclasses.dataclass(frozen=True)
class Study:
    name: str
    title: str
    data: str
    task: str
    bias: str
    levels: tuple[float, ...]
    claims: tuple[Claim, ...]

    def plan(
        self,
        *,
        data: str | None = None,
        backbone: str | None = None,
        weights: str = "imagenet",
        preset: str | None = None,
        recipe: str | None = None,
        variants: Sequence[str] = (),
        seeds: int = 1,
        image_size: int | None = None,
        strict: bool = False,
        **overrides: Any,
    ) -> "Plan":
        """Fills in what the user left open, with the paper's choices where they can be had."""
        # Imported here, so that a study's --help answers without TensorFlow.
        import tensorflow as tf

        from dcam.biases import simulated
        from dcam.data.sources import open_data
        from dcam.models.backbones import BACKBONES, weights_file
        from dcam.training.parts import choose_parts
        from dcam.training.plan import Plan
        from dcam.training.subjects import backbone_subject

        preset = preset or ("paper" if tf.config.list_physical_devices("GPU") else "quick")
        recipe = recipe_of(variants, recipe) or "paper"
        preset_settings(preset, recipe, **overrides)  # Bad ones are refused before any download.
        variants = variants or [name for name, each in VARIANTS.items() if each.recipe in ("paper", recipe)]
        check_choice("backbone", backbone or PAPER_BACKBONE, BACKBONES)
        if not 1 <= seeds <= MAX_SEEDS:
            raise DcamError(f"seeds must be from 1 to {MAX_SEEDS}; received {seeds}")
        notes: list[str] = []
        may_swap = preset != "paper"
        _, dataset = fetch_or_substitute(
            lambda name: open_data(name, strict), data, self.data, SPARE_DATA if may_swap else None, notes
        )
        if dataset.task != self.task or "bundle" in dataset.manifest:
            kind = "privacy bundle" if "bundle" in dataset.manifest else f"{dataset.task} dataset"
            raise DcamError(f"{data}: is a {kind}, but {self.name} needs clean {self.task} photos")
        backbone, file = fetch_or_substitute(
            lambda name: weights_file(name, weights),
            backbone,
            PAPER_BACKBONE,
            SPARE_BACKBONE if may_swap else None,
            notes,
        )
        settings, deep = preset_settings(preset, recipe, dataset.counts["train"], **overrides)
        return Plan(
            command=self.name,
            title=self.title,
            dataset=dataset,
            parts=choose_parts(dataset, dataset.classes, settings),
            subject=backbone_subject(backbone, weights, file, dataset, image_size),
            bias=simulated(self.bias, self.levels),
            preset=preset,
            settings=settings,
            deep=deep,
            variants=tuple(name for name in VARIANTS if name in variants),
            seeds=seeds,
            claims=self.claims,
            notes=notes,
        )


def fetch_or_substitute(
    fetch: Callable[[str], Fetched], named: str | None, default: str, spare: str | None, notes: list[str]
) -> tuple[str, Fetched]:
    """What the user named is never replaced. A default that cannot be downloaded is, by `spare`, openly."""
    try:
        return named or default, fetch(named or default)
    except UnreachableError as error:
        if named or not spare:
            raise
        notes.append(f"Using {spare} in place of the paper's {default}: {error}.")
        log.warning("%s", notes[-1])
        return spare, fetch(spare)
