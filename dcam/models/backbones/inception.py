"""Inception v3, the paper's backbone, and Xception."""

import dataclasses

import keras

from dcam.graph.graph import Step
from dcam.models.backbones.backbone import PROBE_FIRST, Backbone, application
from dcam.models.pretrained import KerasSource, Tensors, TimmSource, copy_dense_layers, keras_kernel

# timm's names for each block's convolutions, in the order in which Keras creates them.
_BLOCKS = {
    "5b 5c 5d": "1x1 5x5_1 5x5_2 3x3dbl_1 3x3dbl_2 3x3dbl_3 _pool",
    "6a": "3x3 3x3dbl_1 3x3dbl_2 3x3dbl_3",
    "6b 6c 6d 6e": "1x1 7x7_1 7x7_2 7x7_3 7x7dbl_1 7x7dbl_2 7x7dbl_3 7x7dbl_4 7x7dbl_5 _pool",
    "7a": "3x3_1 3x3_2 7x7x3_1 7x7x3_2 7x7x3_3 7x7x3_4",
    "7b 7c": "1x1 3x3_1 3x3_2a 3x3_2b 3x3dbl_1 3x3dbl_2 3x3dbl_3a 3x3dbl_3b _pool",
}
_CONVOLUTIONS = [f"Conv2d_{name}" for name in ("1a_3x3", "2a_3x3", "2b_3x3", "3b_1x1", "4a_3x3")] + [
    f"Mixed_{block}.branch{branch}"
    for blocks, branches in _BLOCKS.items()
    for block in blocks.split()
    for branch in branches.split()
]


def _from_timm(model: keras.Model, tensor: Tensors) -> None:
    """Keras' batch norms have no scale here, so timm's goes into the kernel and the mean before it."""
    convolutions = _as_created(model, keras.layers.Conv2D)
    norms = _as_created(model, keras.layers.BatchNormalization)
    for name, convolution, norm in zip(_CONVOLUTIONS, convolutions, norms, strict=True):
        scale, shift, mean, variance = (
            tensor(f"{name}.bn.{part}") for part in ("weight", "bias", "running_mean", "running_var")
        )
        convolution.set_weights([keras_kernel(tensor(f"{name}.conv.weight")) * scale])
        norm.set_weights([shift, mean * scale, variance])
    copy_dense_layers(model, tensor, ["fc"])


def _counting_padding(step: Step) -> Step:
    """PyTorch's average pools count the zeros around the grid, and Keras' leave them out."""
    if not isinstance(pool := step.operation, keras.layers.AveragePooling2D):
        return step
    padding = keras.layers.ZeroPadding2D(1, name=f"{pool.name}_padding")
    unpadded = keras.layers.AveragePooling2D(3, 1, name=pool.name)
    return dataclasses.replace(step, operation=lambda grid, **_: unpadded(padding(grid)))


def _as_created(model: keras.Model, kind: type) -> list[keras.Layer]:
    """`model.layers` is in order of depth, but Keras numbers the names as it creates the layers."""
    layers = [layer for layer in model.layers if isinstance(layer, kind)]
    return sorted(layers, key=lambda layer: (len(layer.name), layer.name))


INCEPTION_V3 = Backbone(
    "inception_v3",
    application(keras.applications.InceptionV3),
    (
        KerasSource(
            origin="keras-applications/inception_v3/inception_v3",
            scaling="tf",
            size=299,
            licence="Apache-2.0",
            md5="bcbd6486424b2319ff4ef7d526e38f63",
            md5_with_head="9a0d58056eeedaa3f26cb7ebd46da564",
        ),
        TimmSource(
            origin="timm/inception_v3.tv_in1k",
            scaling="tf",
            size=299,
            licence="Apache-2.0",
            convert=_from_timm,
            own_step=_counting_padding,
        ),
    ),
    last_frozen="mixed8",
    cam_layer="mixed10",
    quick={
        **PROBE_FIRST,
        "train_photos": 1200,
        "test_photos": 300,
        "epochs": 3,
        "batch_size": 16,
        "learning_rate": 4e-4,
        "warm_up": 0.3,
    },
)
XCEPTION = Backbone(
    "xception",
    application(keras.applications.Xception),
    (
        KerasSource(
            origin="keras-applications/xception/xception",
            scaling="tf",
            size=299,
            licence="MIT",
            md5="b0042744bf5b25fce3cb969f33bebb97",
            md5_with_head="0a58e3b7378bc2990ea3b43d5981f1f6",
        ),
    ),
    last_frozen="block12_sepconv3_bn",
    cam_layer="block14_sepconv2_act",
    quick=PROBE_FIRST,
)
