"""What a model itself tells of how it was fed, without any labels."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dcam.data import examples
from dcam.data.feeding import INTERPOLATIONS, Feeding
from dcam.errors import DcamError
from dcam.feeding.fed_classifier import FedClassifier
from dcam.feeding.scaling import with_scaling
from dcam.graph.graph import Graph, Step
from dcam.graph.keras_internals import inner_layers
from dcam.graph.model_inputs import input_shape

# No trained model's logits lie this far apart for a typical photo, or vary this little between photos.
_ABSURD_RANGE, _FLAT = 150.0, 0.15
_DECIDED = 2.0  # Logits that lie closer together than this are those of a model that is barely trained.
# A scaling fits a batch norm if its mismatch is under this, and every other's is this many times as large.
_CLOSE_MATCH, _CLEAR_LEAD = 0.25, 3.0
# The first layers of Keras' VGG and ResNet, which were published for `caffe` but are often fed otherwise.
_CAFFE_LAYERS = re.compile(r"(^|/)(block1_conv1|conv1_conv|res2a_branch2a)$")


@dataclasses.dataclass(frozen=True)
class Clue:
    """The scalings that remain possible, and why."""

    scalings: Sequence[str]
    reason: str


def stated_parts(model: keras.Model, size: tuple[int, int]) -> tuple[dict[str, Any], str]:
    """The parts of its feeding that a model's maker or its own layers state, and what states them."""
    # TensorFlow.js names layers so, and Teachable Machine converts its models from that.
    if sum(bool(re.fullmatch(r"dense_Dense\d+", each.name)) for each in inner_layers(model)) == 2:
        parts = {"scaling": "tf", "crop": True, "interpolation": "lanczos", "antialias": True}
        return parts, "its layers are those of Teachable Machine"
    if (layer := own_resizing(model)) is None or (layer.height, layer.width) != size:
        return {}, ""
    names = {theirs: ours for ours, theirs in INTERPOLATIONS.items()}
    if layer.pad_to_aspect_ratio or layer.interpolation not in names:
        raise DcamError(
            f"layer {layer.name!r} resizes in a way that dcam lacks; give your photos' size as image_size"
        )
    parts = {"crop": layer.crop_to_aspect_ratio, "interpolation": names[layer.interpolation]}
    return parts | {"antialias": layer.antialias}, f"as its layer {layer.name!r} resizes"


def own_resizing(model: keras.Model) -> layers.Resizing | None:
    """The layer with which a model that takes photos of any size brings them to one."""
    if None not in (input_shape(model) or [None]):
        return None
    for layer in _in_order(model):
        if isinstance(layer, layers.Resizing):
            return layer
        if any(weight.ndim > 1 for weight in layer.weights):
            return None
    return None


def _in_order(model: keras.Model) -> list[keras.Layer]:
    return [
        x for layer in model.layers for x in (_in_order(layer) if isinstance(layer, keras.Model) else [layer])
    ]


def scaling_clue(model: FedClassifier, feeding: Feeding, photos: Sequence[np.ndarray]) -> Clue:
    """`photos` are a few of the user's, if there are any. They may be dark, so they never decide alone."""
    if len(model.scalings) == 1:
        return Clue(model.scalings, "it takes whole numbers")
    if clue := _from_own_scaling(model):
        return clue
    sets = [
        np.stack([feeding.pixels(x, model.size) for x in some])
        for some in (examples.ordinary(), photos)
        if some
    ]
    return _from_batch_norm(model, feeding, sets) or _from_logits(model, feeding, np.concatenate(sets))


def _from_own_scaling(model: FedClassifier) -> Clue | None:
    """The layers before the first learned one bring the right input to about 0-1, or centre it."""
    graph = model.graph
    first = next(step for step in graph.steps if step.kernels or _is_batch_norm(step))
    front = graph.up_to(first.inputs[0])
    if len(front.output.shape) != 4:
        return None

    def middle(value: float) -> np.ndarray:
        output = np.asarray(
            front.run(tf.cast(tf.fill((1, *graph.input.shape[1:]), value), graph.input.dtype))
        )
        return output[0, output.shape[1] // 2, output.shape[2] // 2]

    black, gain = float(middle(0.0).mean()), float(np.abs(middle(1.0) - middle(0.0)).mean())
    if not gain:
        return None
    if gain < 1 / 20 or abs(black) / gain > 20:
        return Clue(["none"], "its own first layers scale 0-255")
    if gain > 20 or 0.05 < -black / gain < 1:
        return Clue(["unit"], "its own first layers scale 0-1")
    return None


def _is_batch_norm(step: Step) -> bool:
    return isinstance(step.operation, layers.BatchNormalization)


def _from_batch_norm(model: FedClassifier, feeding: Feeding, sets: Sequence[np.ndarray]) -> Clue | None:
    """The first batch norm has stored the mean and variance of what it got in training."""
    step = next(filter(_is_batch_norm, model.graph.steps), None)
    # A frozen one remembers how its backbone was pretrained, and not how its owner fed it.
    if step is None or not step.operation.trainable or step.operation.axis not in (-1, 3):
        return None
    front = model.graph.up_to(step.inputs[0])
    if sum(bool(each.kernels) for each in front.steps) > 2:
        return None
    winners, leads = set(), []
    for pixels in sets:
        mismatch = functools.partial(_mismatch, front, step.operation)
        found = {x: mismatch(model.inputs(pixels, with_scaling(feeding, x))) for x in model.scalings}
        best, second = sorted(found, key=found.__getitem__)[:2]
        winners.add(best)
        leads.append(found[second] / found[best] if found[best] < _CLOSE_MATCH else 0)
    if len(winners) > 1 or max(leads) < _CLEAR_LEAD:
        return None
    return Clue(
        [best], f"its first batch norm's statistics fit that {max(leads):.0f} times better than any other"
    )


def _mismatch(front: Graph, norm: layers.BatchNormalization, inputs: np.ndarray) -> float:
    """The median over channels of a squared distance between two normal distributions."""
    features = np.float32(front.run(tf.cast(inputs, front.input.dtype))).reshape(
        -1, norm.moving_mean.shape[0]
    )
    stored, seen = np.asarray(norm.moving_variance) + 1e-12, features.var(axis=0) + 1e-12
    shift = np.square(features.mean(axis=0) - np.asarray(norm.moving_mean)) / np.sqrt(stored * seen)
    return float(np.median(shift + np.square(np.log(seen / stored) / 2))) + 1e-9


def _from_logits(model: FedClassifier, feeding: Feeding, pixels: np.ndarray) -> Clue:
    """Far too large an input gives absurd logits, and far too small a one gives constant logits."""
    if model.regresses:  # Values may have any size.
        return Clue(model.scalings, "it has no scaling of its own")
    logits = {name: model.logits(pixels, with_scaling(feeding, name)) for name in model.scalings}
    logits = {name: each - each.mean(axis=1, keepdims=True) for name, each in logits.items()}
    change = {name: float(each.std(axis=0).max()) for name, each in logits.items()}
    if all(np.allclose(each, logits["none"], atol=0.01) for each in logits.values()):
        return Clue(["none"], "it answers alike under every scaling")
    if np.median(np.ptp(logits["none"], axis=1)) > _ABSURD_RANGE and change["tf"] > _FLAT / 3:
        return Clue(
            [name for name in logits if name not in ("none", "caffe")], "its logits are absurd for 0-255"
        )
    if change["unit"] < _FLAT and change["none"] > 20 * change["unit"]:
        # A wrong offset pushes all photos towards the same classes, if the model has any opinion at all.
        lean = {x: _lean(logits[x]) for x in ("none", "caffe") if change.get(x)}
        may_be_caffe = (
            lean.get("caffe", np.inf) < lean["none"] and np.median(np.ptp(logits["none"], axis=1)) > _DECIDED
        )
        may_be_caffe |= any(_CAFFE_LAYERS.search(value.name) for value in model.graph.values())
        return Clue(
            ["none", "caffe"] if may_be_caffe else ["none"], "its answers barely change on smaller scales"
        )
    return Clue(model.scalings, "it has no scaling of its own")


def _lean(logits: np.ndarray) -> float:
    """What the photos' logits have in common, relative to how they differ."""
    return float(np.linalg.norm(logits.mean(axis=0)) / np.linalg.norm(logits.std(axis=0)))
