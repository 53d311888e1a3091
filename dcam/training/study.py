"""A study's declaration, and its way to a plan."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.data.labels import BY_EVIDENCE, LabelRules
from dcam.errors import DcamError, check_choice
from dcam.evaluation.claims import Claim
from dcam.training.settings import preset_settings
from dcam.training.variants import VARIANTS, recipe_of

if TYPE_CHECKING:
    from dcam.biases import Levels
    from dcam.data.dataset import Dataset
    from dcam.training.earlier_run import EarlierRun
    from dcam.training.plan import Plan

# What replaces a backbone of the paper's whose weights cannot be had. Any other is left out.
STAND_INS = {"inception_v3": "resnet18", "resnet50": "resnet50_v15"}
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
    quick_on_scenes: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    """By backbone, further changes to `quick` on the built-in scenes, which keep a first run short."""

    def default_folder(self, data: str, backbone: str, preset: str, is_deep: bool) -> Path:
        name = re.sub(r"[^\w.-]+", "_", f"{self.name}-{data}-{backbone}-{preset}")
        return Path("runs", name + "-deep" * is_deep)

    def plan(
        self,
        *,
        out: Path | None = None,
        data: str | None = None,
        backbone: str | None = None,
        weights: str = "imagenet",
        preset: str | None = None,
        recipe: str | None = None,
        variants: Sequence[str] = (),
        seeds: int = 1,
        image_size: int | None = None,
        strict: bool = False,
        rules: LabelRules = BY_EVIDENCE,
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
        from dcam.training.earlier_run import EarlierRun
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
        in_out, may_swap = EarlierRun.at(out), preset != "paper"
        dataset = self._dataset(data, split, strict, rules, may_swap, in_out, notes)
        if len(named or self.backbones) > 1 and weights.lower() not in ("imagenet", "keras", "timm", "none"):
            wanted = ", ".join(named or self.backbones)
            raise DcamError(f"--weights={weights} can fit only one of {wanted}; name it as --backbone")
        fetch = functools.cache(lambda name, source: BACKBONES[name].starting_weights(source))
        names = named or list(self.backbones)
        if may_swap and not named:
            names = self._reachable(fetch, weights, in_out, notes)
        size = preset or ("paper" if tf.config.list_physical_devices("GPU") and not notes else "quick")
        notes += filter(None, [dataset.manifest.get("note")])
        every = [name for name, each in VARIANTS.items() if each.recipe in ("paper", recipe)]
        folder = out or self.default_folder(dataset.name, names[0], size, recipe == "deep")
        folders = {name: folder / "backbones" / name for name in names} | {names[0]: folder}
        earlier = {name: EarlierRun.at(folders[name]) for name in names}
        starts = {name: fetch(name, earlier[name].weights(BACKBONES[name], weights)) for name in names}

        def plan_for(name: str, is_first: bool = False) -> Plan:
            is_brief = not (is_first or variants or size == "paper")
            changes = {"single_levels": 1} | overrides if is_brief else overrides
            on_scenes = self.quick_on_scenes.get(name, {}) if dataset.name == self.scenes else {}
            # A backbone that an older run has yet to reach gets that run's preset too.
            tuned = earlier[names[0]].quick({**BACKBONES[name].quick, **on_scenes})
            settings, deep = preset_settings(size, recipe, dataset.counts["train"], tuned, **changes)
            subject = backbone_subject(name, weights, starts[name], dataset, image_size, settings)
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
                compared=tuple(functools.partial(plan_for, other) for other in names[1:] if is_first),
                road_photos=road_photos * is_first,
            )

        return plan_for(names[0], is_first=True)

    def _dataset(
        self,
        data: str | None,
        split: str | None,
        strict: bool,
        rules: LabelRules,
        may_swap: bool,
        earlier: "EarlierRun",
        notes: list[str],
    ) -> "Dataset":
        from dcam.data import ntcir12
        from dcam.data.sources import open_data, open_listed

        @functools.cache
        def fetch(name: str) -> "Dataset":
            if split is None:
                return open_data(self.scenes if name == "scenes" else name, strict, rules=rules)
            if not ntcir12.is_at(Path(name).expanduser()):
                raise DcamError(
                    f"--split applies to a folder of NTCIR-12 as it is distributed, not to {name}"
                )
            return open_listed(ntcir12.list_photos(Path(name).expanduser(), split), strict)

        name = data or self.data
        if not data and may_swap and earlier.lacks(name, "scenes", fetch, notes):
            name = "scenes"
        dataset = fetch(name)
        if dataset.task != self.task or "bundle" in dataset.manifest:
            kind = "privacy bundle" if "bundle" in dataset.manifest else f"{dataset.task} dataset"
            raise DcamError(f"{name}: is a {kind}, but {self.name} needs clean {self.task} photos")
        return dataset

    def _reachable(
        self, fetch: Callable[[str, str], object], weights: str, earlier: "EarlierRun", notes: list[str]
    ) -> list[str]:
        """The paper's backbones, each replaced or left out by itself if its weights cannot be had."""
        names = []
        for name in self.backbones:
            stand_in = STAND_INS.get(name) if weights.lower() != "keras" else None  # They are timm's.
            is_lacking = earlier.lacks(name, stand_in, lambda each: fetch(each, weights), notes)
            names.append(stand_in if is_lacking else name)
        # With none left, fetching the first again gives the error that says what to do.
        return [name for name in names if name] or [self.backbones[0]]
