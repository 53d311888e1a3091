"""All that a run needs, settled before it starts and not changed after."""

import dataclasses
from typing import Any, NamedTuple

from dcam.biases import Bias
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError
from dcam.evaluation import REGULAR
from dcam.features.live import FeatureSource
from dcam.features.sources import FeatureSources
from dcam.runs.identity import photos_fingerprint
from dcam.runs.model_spec import ModelSpec
from dcam.settings import Settings
from dcam.training.recipes import Recipe
from dcam.training.teachers import Teacher
from dcam.training.variants import TEACHER, VARIANTS, Job, jobs_for, recipe_of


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
    def recipe_name(self) -> str:
        """The recipe of the variants, or `none` if only a plain model is tested."""
        trained = [name for name in self.variants if name in VARIANTS]
        return recipe_of(trained, None) or ("paper" if trained else "none")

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
            **self.model.choices,
            "bias": self.bias.config(),
            "variants": list(self.variants),
            "seeds": self.seeds,
            **self.settings.recorded(),
            "recipe": self.recipe_name,
            "photos_fingerprint": photos_fingerprint(self.splits.values()),
        }

    def sources(self, features: FeatureSources) -> list[FeatureSource]:
        """Every set of photos that the run passes through the model's trunk."""
        return [features.unfilled("test", x, bias=bias) for bias in self.bias.components for x in bias.levels]

    def stages(self, trunk: float, tail: float) -> list[Stage]:
        """The work of one seed, given the seconds that the trunk and the tail take for one photo."""
        forward = Recipe(self.settings).forward_seconds(Job((TEACHER,), 0.0), trunk, tail)
        levels = sum(len(bias.levels) for bias in self.bias.components)
        return [Stage(name, 0, forward, levels) for name in dict.fromkeys([REGULAR, *self.variants])]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingPlan(Plan):
    """A run that trains its variants. `settings` are those of the teacher and of the paper's recipe."""

    recipe: Recipe
    single_model: bool
    """Whether the one variant is saved as `model/` and tested at every level, as `dcam train` does."""

    def __post_init__(self) -> None:
        if self.settings.soft_labels and not self.model.is_trained:
            raise DcamError("soft_labels needs a trained model to take the probabilities from; give --model")

    @property
    def recipe_name(self) -> str:
        return self.recipe.name

    @property
    def recipes(self) -> dict[str, Recipe]:
        """The paper's recipe always runs, since it trains the teacher."""
        return {"paper": Recipe(self.settings), self.recipe.name: self.recipe}

    @property
    def teacher_recipe(self) -> str:
        """Whose network tests the teacher. A single model stores its teacher in its own network."""
        return self.recipe.name if self.single_model else "paper"

    @property
    def teacher_jobs(self) -> list[Job]:
        return self.teacher.jobs(self.model.network, self.recipe)

    @property
    def jobs(self) -> list[Job]:
        single_levels = 1 if self.single_model else self.settings.single_levels
        return jobs_for(self.variants, self.bias.components[0].few_levels(single_levels))

    def identity(self) -> dict[str, Any]:
        return super().identity() | self.recipe.settings.recorded(self.recipe.prefix)

    def sources(self, features: FeatureSources) -> list[FeatureSource]:
        levels = {job.level for job in self.jobs if job.variant.recipe == "paper"}
        levels |= {0.0} if self.bias.has_clean_photos else set()
        splits = ("train", "validation")
        sources = [
            features.unfilled(s, level, seed) for s in splits for level in levels for seed in self.seeds
        ]
        return sources + (super().sources(features) if self.teacher_recipe == "paper" else [])

    def stages(self, trunk: float, tail: float) -> list[Stage]:
        teacher = super().stages(trunk, tail)[0]
        epochs = self.settings.for_teacher().epochs if Job((TEACHER,), 0.0) in self.teacher_jobs else 0
        stages = [teacher._replace(epochs=epochs)]
        for job in self.jobs:
            recipe, name = self.recipes[job.variant.recipe], " + ".join(map(job.model_name, job.variants))
            tests = len(job.variants) * (1 if job.level and not self.single_model else teacher.tests)
            stages.append(
                Stage(name, recipe.settings.epochs, recipe.forward_seconds(job, trunk, tail), tests)
            )
        return stages
