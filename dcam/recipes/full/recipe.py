"""How the full recipe trains."""

import dataclasses
import math

import keras

from dcam.features.sources import FeatureSources
from dcam.graph.blocks import block_ends, depth, learned_kernels
from dcam.graph.copying import copy_graph
from dcam.graph.graph import Graph, Value
from dcam.models.level_head import Span, with_level_head
from dcam.models.network import Network
from dcam.recipes.full import FullSettings
from dcam.recipes.matching.muon import Muon
from dcam.recipes.matching.recipe import MatchingRecipe
from dcam.training.level_head_fit import start_level_head
from dcam.training.recipe import Student
from dcam.training.variants import Job


@dataclasses.dataclass(frozen=True)
class FullRecipe(MatchingRecipe):
    settings: FullSettings
    name = "full"

    def student(self, network: Network, span: Span | None) -> Student:
        """It shares `network`'s tail and head, whose weights are set before each use.

        The layers that move out of the trunk are copies, so the teacher's cached features stay valid.
        """
        front, back = Graph.of(network.trunk), Graph.of(network.tail)
        needed = math.ceil(self.settings.retrained_share * (depth(front) + depth(back))) - depth(back)
        cuts = [value for value in front.separators() if value.has_positions]
        cut = next((value for value in reversed(cuts) if depth(front.after(value)) >= needed), cuts[0])
        start = keras.Input(cut.shape[1:], name="tail_input")
        tail = keras.Model(start, back.run(copy_graph(front.after(cut), "deep").run(start)), name="tail")
        deepened = dataclasses.replace(network, trunk=front.up_to(cut).to_model("trunk"), tail=tail)
        deepened = with_level_head(deepened, span, self.settings)
        return Student(deepened, deepened)

    def start(self, student: Student, features: FeatureSources, job: Job, seed: int) -> None:
        start_level_head(student.network, features, job, seed)

    def retrains(self, variable: keras.Variable) -> bool:
        """A batch norm's scale and shift are retrained too. Its statistics stay frozen."""
        return variable.trainable or variable.name in ("gamma", "beta")

    def optimizer(self, student: Student) -> keras.Optimizer:
        return Muon(self.settings.learning_rate, learned_kernels(Graph.of(student.network.tail)))

    def blocks(self, tail: Graph) -> list[Value]:
        return block_ends(tail)

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """Nothing is cached, and a debiased step adds one forward pass of the teacher."""
        return (trunk + tail) * (4 / 3 if job.variant.trains_cam else 1)
