"""Moving a network's cut towards the image, for the deep recipe."""

import dataclasses
import math

import keras

from dcam.models.copying import copy_graph
from dcam.models.graph import Graph, Value
from dcam.models.network import Network


def deepened(network: Network, share: float) -> Network:
    """The same function, with at least `share` of its convolutions in the tail.

    It shares `network`'s tail and heads, whose weights are set before each use. The layers that move out of
    the trunk are copies, so the teacher's trunk and its cached features stay valid.
    """
    front, back = Graph.of(network.trunk), Graph.of(network.tail)
    needed = math.ceil(share * (_convolutions(front) + _convolutions(back))) - _convolutions(back)
    cuts = [value for value in front.separators() if value.is_spatial]
    cut = next((value for value in reversed(cuts) if _convolutions(front.after(value)) >= needed), cuts[0])
    start = keras.Input(cut.shape[1:], name="tail_input")
    tail = keras.Model(start, back.run(copy_graph(front.after(cut), "deep").run(start)), name="tail")
    return dataclasses.replace(network, trunk=front.up_to(cut).to_model("trunk"), tail=tail)


def block_ends(graph: Graph) -> list[Value]:
    """The last spatial tensor that every path crosses before each further convolution, and the output."""
    ends = {_convolutions(graph.up_to(value)): value for value in graph.separators() if value.is_spatial}
    return [value for count, value in ends.items() if 0 < count < _convolutions(graph)] + [graph.output]


def multiplications(network: Network) -> int:
    """Those of the convolutions, for one photo."""
    return sum(
        math.prod(step.outputs[0].shape[1:3]) * math.prod(kernel.shape)
        for part in (network.trunk, network.tail)
        for step in Graph.of(part).steps
        for kernel in getattr(step.operation, "weights", ())
        if kernel.ndim == 4 and len(step.outputs[0].shape) == 4
    )


def _convolutions(graph: Graph) -> int:
    return sum(any(w.ndim == 4 for w in getattr(step.operation, "weights", ())) for step in graph.steps)
