"""How the paper's recipe trains."""

import dataclasses

import keras

from dcam.features.sources import FeatureSources
from dcam.models.level_head import Span, with_level_head
from dcam.models.network import Network
from dcam.recipes.paper import PaperSettings
from dcam.settings import Settings
from dcam.training.level_head_fit import start_level_head
from dcam.training.recipe import Recipe, Student
from dcam.training.variants import TEACHER, Job


@dataclasses.dataclass(frozen=True)
class PaperRecipe(Recipe):
    settings: PaperSettings
    name = "paper"

    def settings_for(self, job: Job) -> Settings:
        return self.settings.for_teacher() if job.variant is TEACHER else self.settings

    def student(self, network: Network, span: Span | None) -> Student:
        network = with_level_head(network, span, self.settings)
        return Student(network, network)

    def start(self, student: Student, features: FeatureSources, job: Job, seed: int) -> None:
        start_level_head(student.network, features, job, seed)

    def optimizer(self, student: Student) -> keras.Optimizer:
        return keras.optimizers.Adam(self.settings.learning_rate)

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        return tail + (0 if self.settings.cache else trunk / 3)
