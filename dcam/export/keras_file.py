"""A plain Keras classifier that takes the place of the user's own, and loads without dcam."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dcam.export.deployable import Deployable, Format, Runner
from dcam.export.verification import verify
from dcam.layers import InputScaling, PooledLogits
from dcam.models.graph import Graph, Step
from dcam.models.heads import logits_alone
from dcam.models.interface import OWN_WEIGHTS, Interface
from dcam.models.keras_files import load_keras
from dcam.models.network import Network
from dcam.models.scaling import Scaling
from dcam.progress import log
from dcam.storage import new_folder, write_json

_FILE = "model.keras"


@dataclasses.dataclass(frozen=True)
class KerasFile(Format):
    name = "keras"

    def export(self, model: Deployable, folder: Path) -> Path:
        interface = _interface(model)
        with new_folder(folder) as draft:
            _drop_in(model.network, interface).save(draft / _FILE)
            verify(model, _runner(load_keras(draft / _FILE), interface, model.network.activation), "Keras")
            write_json(draft / "classes.json", model.names)
        log.info("Interface it takes scaling %s, and returns %s", interface.scaling, interface.returns)
        return folder / _FILE


def _interface(model: Deployable) -> Interface:
    if model.card.interface:
        return Interface(**{name: model.card.interface[name] for name in Interface.__annotations__})
    if model.card.provenance["weights"] != OWN_WEIGHTS:
        return Interface([model.network.class_count])
    log.warning(
        "this model folder does not record what your model returned, so the export takes RGB and "
        "returns a probability for each class. If yours differed, train again"
    )
    # The first release recorded no scaling either, but its layer is the model's first of that kind.
    layers_in_order = (step.operation for step in Graph.of(model.network.classifier()).steps)
    first = next((each.scaling for each in layers_in_order if isinstance(each, InputScaling)), "none")
    return Interface(
        [model.network.class_count], scaling=model.card.provenance["settings"].get("scaling", first)
    )


def _drop_in(network: Network, interface: Interface) -> keras.Model:
    """The network starts from RGB in 0-255, so the user's own scaling is first undone."""
    scaled = keras.Input((*network.image_size, interface.channels), name=interface.input_name)
    pixels = Scaling.parse(interface.scaling, interface.channels).undo(scaled)
    if interface.channels == 1:
        pixels = layers.Concatenate(name="grey_to_rgb")([pixels] * 3)
    activations = keras.Input(network.tail.output.shape[1:])
    head = keras.Model(activations, logits_alone(network.head, activations))
    logits = _stock(head, "head")(_stock(network.tail, "tail")(_stock(network.trunk, "trunk")(pixels)))
    activation = network.activation
    if math.prod(interface.output_shape) == 1:
        negative, positive = ops.split(ops.reshape(logits, (-1, 2)), 2, axis=1)
        logits, activation = positive - negative, "sigmoid"
    function = {"probabilities": activation, "log_probabilities": "log_softmax", "logits": "linear"}
    outputs = layers.Activation(function[interface.returns], name=interface.returns)(logits)
    if len(interface.output_shape) != 1:
        outputs = layers.Reshape(interface.output_shape, name="own_shape")(outputs)
    return keras.Model(scaled, outputs, name="debiased")


def _stock(part: keras.Model, name: str) -> keras.Model:
    """The same function, with Keras' own layers in place of dcam's."""
    return Graph.of(part).with_each_step(_stock_step).to_model(name)


def _stock_step(step: Step) -> Step:
    layer = step.operation
    if isinstance(layer, InputScaling):
        return dataclasses.replace(step, operation=Scaling.parse(layer.scaling, 3).in_stock_layers)
    if isinstance(layer, PooledLogits):
        return Step(functools.partial(_pooled_logits, layer), step.arguments, step.outputs[:1])
    return step


def _pooled_logits(layer: PooledLogits, activations: Any) -> Any:
    dense = layers.Dense(layer.units, name="logits")
    logits = dense(layers.GlobalAveragePooling2D(name="pooled")(activations))
    dense.set_weights(layer.get_weights())
    return logits


def _runner(model: keras.Model, interface: Interface, activation: str) -> Runner:
    """Calls the file as its user would, and turns what it returns into probabilities."""

    def run(image: np.ndarray) -> dict[str, np.ndarray]:
        pixels = ops.image.rgb_to_grayscale(image) if interface.channels == 1 else image
        outputs = ops.reshape(
            model(Scaling.parse(interface.scaling, interface.channels).apply(pixels)), (1, -1)
        )
        is_single = outputs.shape[1] == 1
        from_logits = keras.activations.get("sigmoid" if is_single else activation)
        function = {"probabilities": ops.copy, "log_probabilities": ops.exp, "logits": from_logits}
        probabilities = np.asarray(function[interface.returns](outputs))
        return {"probabilities": np.c_[1 - probabilities, probabilities] if is_single else probabilities}

    return run
