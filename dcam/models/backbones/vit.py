"""Vision transformers. `keras.applications` has none, so they are built here, from stock layers alone."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers

from dcam.models.backbones.backbone import PROBE_FIRST, Backbone
from dcam.models.pretrained import Tensors, TransformersSource, keras_kernel

_BLOCKS, _HEAD_WIDTH = 12, 64


@dataclasses.dataclass(frozen=True)
class _Design:
    patch: int
    width: int
    epsilon: float
    prefix: str
    """What the names of the published tensors start with."""
    names: Mapping[str, str]
    """The published name of each of a block's layers but attention."""
    layer_scale: bool = False
    """Whether each branch ends in a learned factor for each channel. It is folded into the layer before."""


def _build(design: _Design, size: int, with_head: bool) -> keras.Model:
    """Without a head it ends in the patch tokens as a grid, which a new head pools as it does a CNN's."""
    if size % design.patch:
        raise ValueError(f"it must be a multiple of the patches' side, {design.patch}")
    side, width = size // design.patch, design.width
    norm = functools.partial(layers.LayerNormalization, epsilon=design.epsilon)
    images = keras.Input((size, size, 3))
    x = layers.Conv2D(width, design.patch, design.patch, name="patches")(images)
    x = layers.ZeroPadding1D((1, 0))(layers.Reshape((side * side, width))(x))
    # This layer's bias holds the position embeddings, and in its first row the class token too.
    x = layers.EinsumDense(
        "ntc,c->ntc", x.shape[1:], bias_axes="tc", kernel_initializer="ones", name="positions"
    )(x)
    for block in (f"block{number}" for number in range(_BLOCKS)):
        y = norm(name=f"{block}.norm1")(x)
        x = layers.Add()(
            [x, layers.MultiHeadAttention(width // _HEAD_WIDTH, _HEAD_WIDTH, name=f"{block}.attention")(y, y)]
        )
        y = layers.Dense(4 * width, "gelu", name=f"{block}.fc1")(norm(name=f"{block}.norm2")(x))
        x = layers.Add(name=f"{block}.out")([x, layers.Dense(width, name=f"{block}.fc2")(y)])
    x = norm(name="norm")(x)
    if with_head:
        return keras.Model(images, layers.Dense(1000, name="classifier")(x[:, 0]), name="vit")
    return keras.Model(
        images, layers.Reshape((side, side, width), name="grid")(layers.Cropping1D((1, 0))(x)), name="vit"
    )


def _convert(design: _Design, model: keras.Model, stored: Tensors) -> None:
    def tensor(name: str) -> np.ndarray:
        return stored(design.prefix + name)

    def pair(name: str, factor: Any = 1.0) -> list[np.ndarray]:
        weight = tensor(f"{name}.weight")
        return [
            (keras_kernel(weight) if weight.ndim > 1 else weight) * factor,
            tensor(f"{name}.bias") * factor,
        ]

    def fill(name: str, arrays: list[np.ndarray]) -> None:
        layer = model.get_layer(name)
        layer.set_weights(
            [array.reshape(own.shape) for array, own in zip(arrays, layer.weights, strict=True)]
        )

    fill("patches", pair("embeddings.patch_embeddings.projection"))
    table = _resized(tensor("embeddings.position_embeddings")[0], model.get_layer("patches").output.shape[1])
    table[0] += tensor("embeddings.cls_token").ravel()
    fill("positions", [np.ones(design.width), table])
    for number in range(_BLOCKS):
        block = f"encoder.layer.{number}"
        first, second = (
            tensor(f"{block}.layer_scale{n}.lambda1") if design.layer_scale else 1.0 for n in (1, 2)
        )
        projections = [
            x for part in ("query", "key", "value") for x in pair(f"{block}.attention.attention.{part}")
        ]
        fill(f"block{number}.attention", projections + pair(f"{block}.attention.output.dense", first))
        for ours, theirs in design.names.items():
            fill(f"block{number}.{ours}", pair(f"{block}.{theirs}", second if ours == "fc2" else 1.0))
    fill("norm", pair("layernorm"))
    if model.layers[-1].name == "classifier":
        model.layers[-1].set_weights([keras_kernel(stored("classifier.weight")), stored("classifier.bias")])


def _resized(table: np.ndarray, side: int) -> np.ndarray:
    """The position embeddings for another number of patches, interpolated as their publishers do."""
    planes = table[1:].T.reshape(table.shape[1], math.isqrt(len(table) - 1), -1)
    resized = [cv2.resize(plane, (side, side), interpolation=cv2.INTER_CUBIC).ravel() for plane in planes]
    return np.vstack([table[:1], np.transpose(resized)])


def _backbone(name: str, design: _Design, source: dict[str, Any], **more: Any) -> Backbone:
    convert = functools.partial(_convert, design)
    sources = (TransformersSource(size=224, licence="Apache-2.0", convert=convert, **source),)
    return Backbone(name, functools.partial(_build, design), sources, "block9.out", "grid", _QUICK, **more)


_QUICK = {**PROBE_FIRST, "epochs": 3, "batch_size": 16, "learning_rate": 3e-4}
_VIT_NAMES = {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
}
_DINO_NAMES = {"norm1": "norm1", "norm2": "norm2", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}

VIT_BASE = _backbone(
    "vit_base",
    _Design(16, 768, 1e-12, "vit.", _VIT_NAMES),
    {"origin": "google/vit-base-patch16-224", "scaling": "tf"},
    own_head_cam_layer="block11.norm1",
)
DINOV2_SMALL = _backbone(
    "dinov2_small",
    _Design(14, 384, 1e-6, "", _DINO_NAMES, layer_scale=True),
    {"origin": "facebook/dinov2-small", "scaling": "torch", "has_head": False},
)
