"""Moving a network's cut towards the image, for the deep recipe.

Depth is counted in learned layers: convolutions, and dense or attention layers that run on every position.
"""

import dataclasses
import math

import keras

from dcam.models.copying import copy_graph
from dcam.models.graph import Graph, Step, Value
from dcam.models.keras_internals import inner_layers
from dcam.models.network import Network


def deepened(network: Network, share: float) -> Network:
    """The same function, with at least `share` of its learned layers in the tail.

    It shares `network`'s tail and heads, whose weights are set before each use. The layers that move out of
    the trunk are copies, so the teacher's trunk and its cached features stay valid.
    """
    front, back = Graph.of(network.trunk), Graph.of(network.tail)
    needed = math.ceil(share * (_depth(front) + _depth(back))) - _depth(back)
    cuts = [value for value in front.separators() if value.has_positions]
    cut = next((value for value in reversed(cuts) if _depth(front.after(value)) >= needed), cuts[0])
    start = keras.Input(cut.shape[1:], name="tail_input")
    tail = keras.Model(start, back.run(copy_graph(front.after(cut), "deep").run(start)), name="tail")
    return dataclasses.replace(network, trunk=front.up_to(cut).to_model("trunk"), tail=tail)


def block_ends(graph: Graph) -> list[Value]:
    """The last tensor that every path crosses before each further learned layer, and the output."""
    ends = {_depth(graph.up_to(value)): value for value in graph.separators() if value.has_positions}
    return [value for count, value in ends.items() if 0 < count < _depth(graph)] + [graph.output]


def learned_kernels(graph: Graph) -> list[keras.Variable]:
    return [kernel for step in graph.steps for kernel in _learned_kernels(step)]


def multiplications(network: Network) -> int:
    return multiplications_in(Graph.of(network.trunk)) + multiplications_in(Graph.of(network.tail))


def multiplications_in(graph: Graph) -> int:
    """For one photo. A custom layer counts as if each of its kernels ran on each position of its output."""
    total = 0
    for step in graph.steps:
        positions = math.prod(step.outputs[0].shape[1:-1])
        total += positions * sum(math.prod(kernel.shape) for kernel in _learned_kernels(step))
        for layer in inner_layers(step.operation) if step.kernels else ():
            if isinstance(layer, keras.layers.MultiHeadAttention):
                total += positions**2 * layer.num_heads * (layer.key_dim + layer.value_dim)
    return total


def _learned_kernels(step: Step) -> list[keras.Variable]:
    # A table of positions has as many axes as a kernel, but it is only added.
    is_spread = step.outputs[0].has_positions
    return [each for each in step.kernels if each.ndim == 4 or (is_spread and each.name == "kernel")]


def _depth(graph: Graph) -> int:
    return sum(bool(_learned_kernels(step)) for step in graph.steps)
