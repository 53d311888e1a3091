"""Every use of Keras' private attributes, so that a new Keras release can break only this file.

`make lint` refuses such a use anywhere else in the library.
"""

from typing import Any

import keras


def functional_form(model: keras.Model) -> Any:
    """The object that holds a functional or built Sequential model's nodes; None for any other model."""
    return model if hasattr(model, "_nodes_by_depth") else getattr(model, "_functional", None)


def nodes_in_order(function: keras.Function) -> list[Any]:
    """One node for each call of a layer, in an order in which they can run."""
    by_depth = function._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]


def inner_layers(layer: keras.Layer) -> list[keras.Layer]:
    """The layer itself, and every layer nested in it."""
    return layer._flatten_layers()


def momentum_of(optimizer: keras.optimizers.Adam, variable: Any) -> keras.Variable:
    return optimizer._momentums[optimizer._get_variable_index(variable)]
