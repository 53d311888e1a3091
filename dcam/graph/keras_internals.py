"""Every use of Keras' private attributes, so that a new Keras release can break only this file.

`make lint` refuses such a use anywhere else in the library.
"""

from typing import Any, BinaryIO

import h5py
import keras
import numpy as np
from keras.src.legacy.saving.legacy_h5_format import load_attributes_from_hdf5_group
from keras.src.saving import saving_lib


def functional_form(model: keras.Model) -> Any:
    """The object that holds a functional or built Sequential model's nodes; None for any other model."""
    return model if hasattr(model, "_nodes_by_depth") else getattr(model, "_functional", None)


def overrides_call(model: keras.Model) -> bool:
    """Whether a subclass has put its own `call` in place of the one that runs the model's nodes."""
    return not is_stock(type(model).call)


def is_stock(thing: Any) -> bool:
    """Whether a class or function is Keras' own, and not one that a user wrote."""
    return thing.__module__.startswith("keras.src.")


def nodes_in_order(function: keras.Function) -> list[Any]:
    """One node for each call of a layer, in an order in which they can run."""
    by_depth = function._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]


def inner_layers(layer: keras.Layer) -> list[keras.Layer]:
    """The layer itself, and every layer nested in it."""
    return layer._flatten_layers()


def momentum_of(optimizer: keras.optimizers.Adam, variable: Any) -> keras.Variable:
    return optimizer._momentums[optimizer._get_variable_index(variable)]


def variable_key(optimizer: keras.Optimizer, variable: Any) -> Any:
    """The same for a Keras variable and for the TensorFlow variable that `update_step` gets in its place."""
    return optimizer._var_key(variable)


def load_zip(file: BinaryIO) -> keras.Model:
    """`keras.saving.load_model` would go by the file's suffix."""
    return saving_lib.load_model(file, compile=False, safe_mode=True)


def stored_array(group: h5py.Group, name: str) -> np.ndarray:
    """Keras' reader refuses an array that links to another file, or that would unpack to a huge size."""
    return np.asarray(saving_lib.safe_get_h5_dataset(group, name))


def stored_groups(file: h5py.File) -> dict[str, dict[str, np.ndarray]]:
    """Each layer's weights in an .h5 file of a whole model, in the stored order."""
    weights, names = saving_lib.safe_get_h5_group(file, "model_weights"), load_attributes_from_hdf5_group
    groups = {name: saving_lib.safe_get_h5_group(weights, name) for name in names(weights, "layer_names")}
    return {
        layer: {name: stored_array(group, name) for name in names(group, "weight_names")}
        for layer, group in groups.items()
    }
