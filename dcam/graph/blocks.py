"""A graph's blocks, its depth and its cost.

Depth is counted in learned layers: convolutions, and dense or attention layers that run on every position.
"""

import math

import keras

from dcam.graph.graph import Graph, Step, Value
from dcam.graph.keras_internals import inner_layers


def block_ends(graph: Graph) -> list[Value]:
    """The last tensor that every path crosses before each further learned layer, and the output."""
    ends = {depth(graph.up_to(value)): value for value in graph.separators() if value.has_positions}
    return [value for count, value in ends.items() if 0 < count < depth(graph)] + [graph.output]


def learned_kernels(graph: Graph) -> list[keras.Variable]:
    return [kernel for step in graph.steps for kernel in _learned_kernels(step)]


def multiplications(graph: Graph) -> int:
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


def depth(graph: Graph) -> int:
    return sum(bool(_learned_kernels(step)) for step in graph.steps)
