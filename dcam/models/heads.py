"""The heads of a classifier's network: from activations and a one-hot class to logits and the map."""

from collections.abc import Sequence
from typing import Any

import keras

from dcam import layers
from dcam.errors import DcamError
from dcam.graph.graph import Graph, Value
from dcam.graph.grid import Grid

MAPPED = "mapped"
"""The name of a head's own first layer, if that is mapped in place of the tail's output."""


def pooled_head(
    shape: Sequence[int], class_count: int, log_odds: bool, method: str = "gradcam"
) -> keras.Model:
    """A new pool-then-dense classifier, with its map in closed form."""
    activations, one_hot = keras.Input(shape), keras.Input((class_count,))
    logits, kernel = layers.PooledLogits(class_count)(activations)
    gradient = layers.ClassGradient(log_odds)(activations, logits, kernel, one_hot)
    return keras.Model([activations, one_hot], [logits, cam_of(activations, gradient, method)], name="head")


def taped_head(graph: Graph, mapped: Value, grid: Grid, activation: str, method: str) -> keras.Model:
    """Any graph from activations to logits, with its map taken under a gradient tape.

    `mapped` is the graph's input or, in a transformer, the normalised tokens that its last attention reads.
    """
    activations, one_hot = keras.Input(graph.input.shape[1:]), keras.Input(graph.output.shape[1:])
    log_odds, asked = activation == "softmax", one_hot
    if (
        activation == "linear"
    ):  # The largest of a regression's values means nothing, so the first is the default.
        unasked = 1 - keras.ops.sum(one_hot, axis=1, keepdims=True)
        asked = one_hot + keras.ops.pad(unasked, [[0, 0], [0, one_hot.shape[1] - 1]])
    if mapped is graph.input:
        maps = activations
        logits, gradient = layers.TapedClassGradient(graph.to_model("classifier"), log_odds)(maps, asked)
    else:
        # A skip connection passes the normalised tokens, so the taped part gets both, joined into one tensor.
        maps = graph.up_to(mapped).to_model(MAPPED)(activations)
        both = keras.Input((*mapped.shape[1:-1], 2 * mapped.shape[-1]))
        normalised, plain = keras.ops.split(both, 2, axis=-1)
        rest = keras.Model(both, graph.after(mapped).run(normalised, {graph.input: plain}), name="classifier")
        joined = keras.layers.Concatenate()([maps, activations])
        logits, gradient = layers.TapedClassGradient(rest, log_odds)(joined, asked)
        gradient = keras.ops.split(gradient, 2, axis=-1)[0]
    cam = cam_of(grid.upright(maps), grid.upright(gradient), method)
    return keras.Model([activations, one_hot], [logits, cam], name="head")


def logits_alone(head: keras.Model, activations: Any) -> Any:
    """Applies the head's layers to a symbolic tensor, without those that make the map."""
    for layer in head.layers:
        if layer.name == MAPPED:
            activations = keras.layers.Concatenate()([layer(activations), activations])
        elif isinstance(layer, layers.TapedClassGradient):
            return layer.head(activations)
        elif isinstance(layer, layers.PooledLogits):
            return layer(activations)[0]
    raise DcamError("this needs a classifier, but the model writes captions")


def cam_of(activations: Any, gradient: Any, method: str) -> Any:
    weights = layers.ChannelWeights(method, dtype="float32")(activations, gradient)
    return layers.ClassActivationMap(dtype="float32")(activations, weights)
