"""All that a run needs, settled before it starts and not changed after."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from dcam.biases import Bias
from dcam.data.dataset import Dataset, Photos
from dcam.evaluation import REGULAR
from dcam.features.live import FeatureSource
from dcam.features.sources import FeatureSources
from dcam.recipes.paper.recipe import PaperRecipe
from dcam.runs.identity import photos_fingerprint
from dcam.runs.model_spec import ModelSpec
from dcam.settings import Settings
from dcam.training.recipe import Recipe
from dcam.training.teachers import Teacher
from dcam.training.variants import Job


class Stage(NamedTuple):
    """One row of the estimate that --dry_run prints."""

    name: str
    epochs: int
    forward_seconds: float
    """For one photo."""
    tests: int
    """How many passes over the test photos follow."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What every run has: photos, a model, a bias, and the variants that are tested under it."""

    command: str
    title: str
    dataset: Dataset
    splits: dict[str, Photos]
    model: ModelSpec
    bias: Bias
    teacher: Teacher
    variants: tuple[str, ...]
    """Those that are tested beside the teacher."""
    preset: str
    settings: Settings
    flags: tuple[str, ...] = ()
    """The names of the settings that the user gave. The others came from the preset."""
    seed_count: int = 1
    notes: tuple[str, ...] = ()
    """What the reader of the results must know, such as a substitution."""

    @property
    def seeds(self) -> list[int]:
        return list(range(self.settings.seed, self.settings.seed + self.seed_count))

    @property
    def training_text(self) -> str:
        return ""

    @property
    def may_have_meter(self) -> bool:
        return True

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the run that it continues."""
        return {
            "command": self.command,
            "data_fingerprint": self.dataset.fingerprint,
            "photos": {name: len(photos) for name, photos in self.splits.items()},
            "classes": self.model.classes,
            "backbone": self.model.backbone,
            "image_size": list(self.model.network.image_size),
            "method": self.model.method,
            **self.model.feeding.parts,
            **self.model.choices,
            "bias": self.bias.config(),
            "variants": list(self.variants),
            "seeds": self.seeds,
            **self._recorded_settings(),
            "photos_fingerprint": photos_fingerprint(self.splits.values()),
        }

    def _recorded_settings(self) -> dict[str, Any]:
        return self.settings.recorded()

    def sources(self, features: FeatureSources) -> list[FeatureSource]:
        """Every set of photos that the run passes through the model's trunk."""
        return [features.unfilled("test", x, bias=bias) for bias in self.bias.components for x in bias.levels]

    def stages(self, trunk: float, tail: float) -> list[Stage]:
        """The work of one seed, given the seconds that the trunk and the tail take for one photo."""
        forward = tail if self.settings.cache else tail + trunk
        levels = sum(len(bias.levels) for bias in self.bias.components)
        return [Stage(name, 0, forward, levels) for name in dict.fromkeys([REGULAR, *self.variants])]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingPlan(Plan):
    """A run that trains its variants. `settings` are those of its `recipe`."""

    recipe: Recipe
    paper: PaperRecipe
    """It trains the teacher, and any of the paper's variants. It may be `recipe` itself."""
    jobs: Sequence[Job]
    camera: Photos | None = None
    """The photos of `--camera` and `--camera_labelled`."""

    @property
    def teacher_jobs(self) -> list[Job]:
        return self.teacher.jobs(self.model.network, self.recipe)

    @property
    def training_text(self) -> str:
        return f", preset {self.preset}, recipe {self.recipe.name}"

    @property
    def may_have_meter(self) -> bool:
        return self.model.is_trained or self.recipe is not self.paper or self.paper.settings.level_from_photo

    def _recorded_settings(self) -> dict[str, Any]:
        by_recipe = {each.name: each.settings.recorded() for each in (self.paper, self.recipe)}
        has_labels = self.camera is not None and (self.camera.labels >= 0).any()
        labelled = photos_fingerprint([self.camera]) if self.camera and has_labels else None
        return {"recipe": self.recipe.name, "camera_labelled_fingerprint": labelled, **by_recipe}

    def only_level(self, job: Job) -> float | None:
        """The level at which a job's models are tested, or None for all."""
        return None

    def sources(self, features: FeatureSources) -> list[FeatureSource]:
        levels = {job.level for job in self.jobs if not job.variant.is_deep}
        levels |= {0.0} if self.bias.has_clean_photos else set()
        splits = ("train", "validation")
        sources = [
            features.unfilled(s, level, seed) for s in splits for level in levels for seed in self.seeds
        ]
        return sources + (super().sources(features) if self.recipe is self.paper else [])

    def stages(self, trunk: float, tail: float) -> list[Stage]:
        teacher = super().stages(trunk, tail)[0]
        stages = [
            teacher._replace(epochs=self.paper.settings.for_teacher().epochs if self.teacher_jobs else 0)
        ]
        for job in self.jobs:
            recipe = self.recipe if job.variant.is_deep else self.paper
            name = " + ".join(map(job.model_name, job.variants))
            tests = len(job.variants) * (1 if self.only_level(job) else teacher.tests)
            stages.append(
                Stage(name, recipe.settings.epochs, recipe.forward_seconds(job, trunk, tail), tests)
            )
        return stages
