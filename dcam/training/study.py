"""A study's declaration, and its way to a plan."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dcam.errors import DcamError, UnreachableError, check_choice
from dcam.evaluation.claims import Claim
from dcam.progress import log
from dcam.training.settings import preset_settings
from dcam.training.variants import VARIANTS, recipe_of

if TYPE_CHECKING:
    from dcam.biases import Levels
    from dcam.data.dataset import Dataset
    from dcam.training.plan import Plan

Fetched = TypeVar("Fetched")
SPARE_BACKBONE, SECOND_SPARE_BACKBONE = "resnet18", "resnet50_v15"
# What a further backbone trains, unless the preset is `paper` or variants are named.
_COMPARED = ("finetuned_sb_st", "debiased_sb_mt")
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
    scenes: str = "scenes"
    """The built-in data that stands in for its own."""
    backbones: tuple[str, ...] = ("inception_v3",)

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
        levels: "Levels" = None,
        split: str | None = None,
        road_photos: int = 0,
        **overrides: Any,
    ) -> "Plan":
        """Fills in what the user left open, with the paper's choices where they can be had."""
        # Imported here, so that a study's --help answers without TensorFlow.
        import tensorflow as tf

        from dcam.biases import chosen
        from dcam.models.backbones import BACKBONES
        from dcam.training.parts import choose_parts
        from dcam.training.plan import Plan
        from dcam.training.plans import bias_from_clean
        from dcam.training.subjects import backbone_subject

        # Bad flags are refused before any download.
        recipe = recipe_of(variants, recipe) or "paper"
        preset_settings(preset or "quick", recipe, **overrides)
        levels = chosen(self.bias, levels or self.levels).levels
        named = list(dict.fromkeys(name.strip() for name in backbone.split(","))) if backbone else []
        for name in named:
            check_choice("backbone", name, BACKBONES)
        if not 1 <= seeds <= MAX_SEEDS:
            raise DcamError(f"seeds must be from 1 to {MAX_SEEDS}; received {seeds}")

        notes: list[str] = []
        dataset = self._dataset(data, split, strict, preset != "paper", notes)
        files = self._weights(named, weights, preset != "paper", notes)
        size = preset or ("paper" if tf.config.list_physical_devices("GPU") and not notes else "quick")
        notes += filter(None, [dataset.manifest.get("note")])
        every = [name for name, each in VARIANTS.items() if each.recipe in ("paper", recipe)]

        def plan_for(name: str, is_first: bool = False) -> Plan:
            is_brief = not (is_first or variants or size == "paper")
            changes = {"single_levels": 1} | overrides if is_brief else overrides
            settings, deep = preset_settings(size, recipe, dataset.counts["train"], **changes)
            subject = backbone_subject(name, weights, files[name], dataset, image_size, settings)
            return Plan(
                command=self.name,
                title=self.title,
                dataset=dataset,
                parts=choose_parts(dataset, subject, settings),
                subject=subject,
                bias=bias_from_clean(dataset, self.bias, levels),
                preset=size,
                settings=settings,
                deep=deep,
                variants=_COMPARED if is_brief else tuple(v for v in VARIANTS if v in (variants or every)),
                seeds=seeds,
                claims=self.claims,
                notes=list(notes),
                compared=tuple(functools.partial(plan_for, other) for other in list(files)[1:] if is_first),
                road_photos=road_photos * is_first,
            )

        return plan_for(next(iter(files)), is_first=True)

    def _dataset(
        self, data: str | None, split: str | None, strict: bool, may_swap: bool, notes: list[str]
    ) -> "Dataset":
        from dcam.data import ntcir12
        from dcam.data.sources import open_data, open_listed

        def fetch(name: str) -> "Dataset":
            if split is None:
                return open_data(self.scenes if name == "scenes" else name, strict)
            if not ntcir12.is_at(Path(name).expanduser()):
                raise DcamError(
                    f"--split applies to a folder of NTCIR-12 as it is distributed, not to {name}"
                )
            return open_listed(ntcir12.list_photos(Path(name).expanduser(), split), strict)

        name, dataset = fetch_or_substitute(fetch, data, self.data, "scenes" if may_swap else None, notes)
        if dataset.task != self.task or "bundle" in dataset.manifest:
            kind = "privacy bundle" if "bundle" in dataset.manifest else f"{dataset.task} dataset"
            raise DcamError(f"{name}: is a {kind}, but {self.name} needs clean {self.task} photos")
        return dataset

    def _weights(
        self, named: list[str], weights: str, may_swap: bool, notes: list[str]
    ) -> dict[str, Path | None]:
        """Each backbone's file. The first is the one that the report follows."""
        from dcam.models.backbones import weights_file

        wanted = named or list(self.backbones)
        if len(wanted) > 1 and weights.lower() not in ("imagenet", "none"):
            raise DcamError(
                f"--weights={weights} can fit only one of {', '.join(wanted)}; name it as --backbone"
            )

        def fetch(names: str) -> dict[str, Path | None]:
            return {name: weights_file(name, weights) for name in names.split(", ")}

        spares = ", ".join([SPARE_BACKBONE, SECOND_SPARE_BACKBONE][: len(wanted)])
        return fetch_or_substitute(
            fetch, ", ".join(named), ", ".join(wanted), spares if may_swap else None, notes
        )[1]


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
