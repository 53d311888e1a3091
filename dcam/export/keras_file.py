"""A plain Keras classifier that takes the place of the user's own, and loads without dcam."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dcam.data.feeding import INTERPOLATIONS, Feeding
from dcam.export.deployable import Deployable, Format, Runner
from dcam.export.verification import verify
from dcam.feeding.scaling import Scaling
from dcam.graph.graph import Graph, Step
from dcam.graph.keras_files import load_keras
from dcam.io.files import write_json
from dcam.io.progress import log
from dcam.io.storage import new_folder
from dcam.layers import InputScaling, PooledLogits
from dcam.models.heads import logits_alone
from dcam.models.interface import OWN_WEIGHTS, Interface
from dcam.models.network import Network

_FILE = "model.keras"


@dataclasses.dataclass(frozen=True)
class KerasFile(Format):
    name = "keras"

    def export(self, model: Deployable, folder: Path) -> Path:
        interface = _interface(model)
        with new_folder(folder) as draft:
            _drop_in(model.network, interface, model.card.feeding).save(draft / _FILE)
            verify(model, _runner(model, load_keras(draft / _FILE), interface), "Keras")
            write_json(draft / "classes.json", model.names | model.card.feeding.parts)
        log.info(
            "Interface it takes scaling %s, and returns %s", model.card.feeding.scaling, interface.returns
        )
        return folder / _FILE


def _interface(model: Deployable) -> Interface:
    if model.card.interface:
        return Interface(**{k: v for k, v in model.card.interface.items() if k in Interface.__annotations__})
    if model.card.provenance["weights"] == OWN_WEIGHTS:
        log.warning(
            "this model folder does not record what your model returned, so the export takes RGB and "
            "returns a probability for each class. If yours differed, train again"
        )
    return Interface([model.network.class_count])


def _drop_in(network: Network, interface: Interface, feeding: Feeding) -> keras.Model:
    """The network starts from RGB in 0-255, so the user's own scaling is first undone."""
    size = (None, None) if interface.resizes else network.image_size
    pixels = scaled = keras.Input((*size, interface.channels), name=interface.input_name)
    if interface.resizes:
        options = {"crop_to_aspect_ratio": feeding.crop, "antialias": feeding.antialias}
        pixels = layers.Resizing(*network.image_size, INTERPOLATIONS[feeding.interpolation], **options)(
            pixels
        )
    pixels = Scaling.of(feeding, interface.channels).undo(pixels)
    if interface.channels == 1:
        pixels = layers.Concatenate(name="grey_to_rgb")([pixels] * 3)
    activations = keras.Input(network.tail.output.shape[1:])
    head = keras.Model(activations, logits_alone(network.head, activations))
    logits = _stock(head, "head")(_stock(network.tail, "tail")(_stock(network.trunk, "trunk")(pixels)))
    return keras.Model(scaled, interface.returned(logits, network.activation), name="debiased")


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


def _runner(model: Deployable, file: keras.Model, interface: Interface) -> Runner:
    """Calls the file as its user would, and turns what it returns into probabilities."""

    scaling, activation = Scaling.of(model.card.feeding, interface.channels), model.network.activation

    def run(photo: np.ndarray, _: Path | None) -> dict[str, np.ndarray]:
        image = model.pixels(photo)
        pixels = np.asarray(ops.image.rgb_to_grayscale(image)) if interface.channels == 1 else image
        outputs = ops.reshape(file.predict_on_batch(scaling(pixels)), (1, -1))
        is_single = interface.is_binary
        from_logits = keras.activations.get("sigmoid" if is_single else activation)
        function = {"log_probabilities": ops.exp, "logits": from_logits}
        probabilities = np.asarray(function.get(interface.returns, ops.copy)(outputs))
        return {
            model.network.answers: np.c_[1 - probabilities, probabilities] if is_single else probabilities
        }

    return run
