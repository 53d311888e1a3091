"""How far an answer can be trusted, from 0 to 1, in stock Keras layers.

It is the lower of two numbers. One is the PCC that the map is expected to have with the original model's map
of a clean shot. The other falls through 0.5 as the photo becomes unlike every kind that was trained on.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dcam.layers.precision import TRUST
from dcam.models.familiarity import Kind

LEAST_TRUSTED = 0.5
WARNING = "Do not rely on this: the photo is unlike those trained on, or too degraded for a right map."
_STEEPNESS = 12.0
_LEAST_CONTRAST = 0.5  # In grey levels. A frame with less is blank.


def warning_for(trust: float | None) -> str:
    return WARNING if trust is not None and trust < LEAST_TRUSTED else ""


def signs(statistics: Any, distance: Any, probability: Any, cams: Any) -> Any:
    """What the expected PCC is read from: the photo's statistics last, and the answer's own figures first."""
    probability = ops.clip(probability, 0, 1)  # A regression model has a value of any size here.
    odds = ops.log(probability + 1e-3) - ops.log(1.001 - probability)
    spread = ops.mean(cams, axis=(1, 2))
    return ops.concatenate(
        [ops.stack([ops.log(distance + 0.1), odds, probability, spread], 1), statistics], 1
    )


def trust_head(
    model: keras.Model, statistics: keras.Model, kinds: Sequence[Kind], fit: Sequence[Any]
) -> keras.Model:
    """From an assembled model's inputs, probabilities and map to the trust. `fit` weighs the `signs`."""
    inputs = [keras.Input(each.shape[1:], dtype=each.dtype) for each in (*model.inputs, *model.outputs[:2])]
    photos, query, probabilities, cams = inputs
    measured, distances = statistics(photos), []
    for number, kind in enumerate(kinds):
        whitened = _dense(f"kind{number}", measured, kind.whitening, -kind.mean @ kind.whitening)
        distances.append(ops.sqrt(ops.mean(ops.square(whitened), axis=1)))
    nearest = ops.min(ops.stack(distances, 1), axis=1)
    probability = ops.max(probabilities, axis=1)
    if query.dtype == "float32":  # A captioner is asked for words, and not for a class.
        asked = ops.sum(query, axis=1)
        probability = ops.sum(query * probabilities, axis=1) + (1 - asked) * probability
    logit = _dense("match", signs(measured, distances[0], probability, cams), *fit)[:, 0]
    trust = ops.sigmoid(ops.minimum(logit, _STEEPNESS * (1 - nearest)))
    sparse = photos[:, ::4, ::4]
    contrast = ops.max(ops.max(sparse, axis=(1, 2)) - ops.min(sparse, axis=(1, 2)), axis=1)
    shows_something = ops.clip(contrast - _LEAST_CONTRAST, 0, 1) * ops.max(cams, axis=(1, 2))
    return keras.Model(inputs, trust * shows_something, name="trust_head")


def with_trust(model: keras.Model, head: keras.Model | None) -> keras.Model:
    """The assembled model, with `trust` as its last output."""
    if head is None:
        return model
    trust = layers.Identity(name="trust")(head([*model.inputs, *model.outputs[:2]]))
    return keras.Model(model.inputs, [*model.outputs, trust], name=model.name)


def _dense(name: str, inputs: Any, kernel: np.ndarray, bias: np.ndarray) -> Any:
    outputs = (layer := layers.Dense(len(bias), name=TRUST + name))(inputs)
    layer.set_weights([kernel, bias])
    return outputs
