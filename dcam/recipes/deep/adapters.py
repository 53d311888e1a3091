"""A network with a front end before its layers and adapters among them. The layers themselves stay frozen.

An adapter is a narrow side branch that adds a correction to a block's output. The front end's code scales its
channels, so for a clean photo, whose code is 0, the network computes just what the original does.
"""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
from keras import layers

from dcam.graph.blocks import block_ends
from dcam.graph.copying import copy_graph
from dcam.graph.graph import Graph, Value
from dcam.layers.precision import LEVEL
from dcam.models.level_head import Span
from dcam.models.meter import PhotoMeter
from dcam.models.network import Network
from dcam.recipes.deep.front_end import FrontEnd
from dcam.training.recipe import Student

# Each adapter is several more operations, whose overhead counts when photos come one at a time.
_MOST_ADAPTERS = 5
_LEAST_WIDTH = 16


class Adapter:
    """The branch after one block: narrow the channels, mix neighbouring cells, scale by the code, widen."""

    def __init__(self, name: str, shape: tuple[int, ...], budget: float) -> None:
        """`budget` is the number of multiplications that it should take for one photo."""
        self._name, channels, is_grid = name, shape[-1], len(shape) == 4
        taps, each_cell = 9 if is_grid else 1, budget / math.prod(shape[1:-1])
        width = (math.sqrt(channels**2 + taps * each_cell) - channels) / taps
        width = max(_LEAST_WIDTH, min(int(width), channels) // 8 * 8)

        def mixing(part: str, filters: int, side: int, **options: Any) -> keras.Layer:
            if is_grid:
                return layers.Conv2D(filters, side, padding="same", name=f"{name}_{part}", **options)
            return layers.Dense(filters, name=f"{name}_{part}", **options)

        self.down = mixing("down", width, 1, use_bias=False)
        self.middle = mixing("middle", width, 3, activation="relu")
        self.scale = layers.Dense(width, use_bias=False, name=f"{name}_scale")
        self.up = mixing("up", channels, 1, use_bias=False, kernel_initializer="zeros")

    def __call__(self, block: Any, code: Any) -> Any:
        narrow = self.down(block)
        mixed = layers.Add(name=f"{self._name}_mixed")([narrow, self.middle(narrow)])
        scaled = layers.Multiply(name=f"{self._name}_scaled")([mixed, self.scale(code)])
        return layers.Add(name=f"{self._name}_out")([block, self.up(scaled)])

    def reset(self, rng: np.random.Generator, size: float = 1.0) -> None:
        """Starts at no change. `size` is the block's root mean square, so that one rate suits any model."""
        for layer, spread in ((self.down, 1 / size), (self.middle, 1.0), (self.up, 0.0)):
            shape = layer.kernel.shape
            layer.kernel.assign(rng.normal(0, spread / math.sqrt(math.prod(shape[:-1])), shape))
        self.middle.bias.assign(np.zeros(self.middle.bias.shape))
        self.scale.kernel.assign(size * np.eye(self.scale.kernel.shape[0], 1).repeat(self.scale.units, 1))

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.down.weights, *self.middle.weights, *self.scale.weights, *self.up.weights]


@dataclasses.dataclass(frozen=True)
class AdaptedStudent(Student):
    """Its `teacher` is the original, which needs only its cached features and its tail to be matched."""

    front_end: FrontEnd
    adapters: dict[Value, Adapter]
    """Each under the value of `plain_layers` that it corrects."""
    plain_layers: Graph
    """The original's layers, from the photo to the tail's output."""
    level_meter: PhotoMeter
    """The level head's copy of the front end's meter. With it, the head is a model that can be left out."""

    def active_layers(self) -> keras.Model | Graph:
        """Until it is fitted, the gate is shut for all photos, and what it guards need not run."""
        return self.network.tail if any(map(np.any, self.front_end.gate.get_weights())) else self.plain_layers


def adapted(network: Network, cost: float, share: float, span: Span | None = None) -> AdaptedStudent:
    """The same function, with all its layers in the tail, and adapters in the last `share` of its blocks.

    The adapters take about `cost` times the network's multiplications. It shares `network`'s tail and head.
    """
    graph = copy_graph(Graph.of(network.trunk), "deep").then(network.tail)
    ends = block_ends(graph)
    ends = ends[-max(1, math.ceil(share * len(ends))) :]
    ends = [ends[n] for n in np.unique(np.linspace(len(ends) - 1, 0, _MOST_ADAPTERS).round().astype(int))]
    budget = cost * network.multiplications / len(ends)
    adapters = {end: Adapter(f"adapter{n}", end.shape, budget) for n, end in enumerate(ends, 1)}

    front_end, photo = FrontEnd(network.image_size), keras.Input(graph.input.shape[1:], name="tail_input")
    known = {}
    known[graph.input], code = front_end(photo)
    for step in graph.steps:
        step.run(known)
        for end in adapters.keys() & step.outputs:
            known[end] = adapters[end](known[end], code)
    output = known[graph.output]
    if graph.steps[-1].last_function == "relu":  # The head and the map count on activations of one sign.
        output = layers.ReLU(name=f"{graph.steps[-1].operation.name}_adapted")(output)

    level_meter = PhotoMeter(network.image_size, LEVEL)
    level_head = level_meter.level_head(int(np.size(span[0]))) if span else None
    # Every process must start from the same weights, which Keras' own initialisers do not promise.
    rng = np.random.default_rng(0)
    for adapter in adapters.values():
        adapter.reset(rng)
    for variable in front_end.variables:
        variable.assign(np.zeros(variable.shape))
    trunk = Graph((), graph.input, graph.input).to_model("trunk")
    tail = keras.Model(photo, output, name="tail")
    student = dataclasses.replace(
        network, trunk=trunk, tail=tail, level_head=level_head, span=span or network.span
    )
    return AdaptedStudent(student, network, front_end, adapters, graph, level_meter)
