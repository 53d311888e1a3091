"""The paper's ResNet50, and ResNet v1.5 for timm's weights.

Version 1.5 strides on the 3×3 convolution, so its weights do not fit `keras.applications.ResNet50`.
"""

import functools
from typing import Any

import keras

from dcam.models.backbones.backbone import PROBE_FIRST, Backbone, application
from dcam.models.pretrained import KerasSource, Tensors, TimmSource, copy_dense_layers, keras_kernel

# Blocks per stage, and each block's convolutions as (kernel size, multiple of the stage's width).
_DESIGNS = {
    18: ((2, 2, 2, 2), ((3, 1), (3, 1))),
    50: ((3, 4, 6, 3), ((1, 1), (3, 1), (1, 4))),
}


def _build_v15(depth: int, size: int, with_head: bool) -> keras.Model:
    """Its layers are named as timm names their weights."""
    blocks_per_stage, convolutions = _DESIGNS[depth]
    images = keras.Input((size, size, 3))
    x = keras.layers.ReLU()(_convolve(images, 64, 7, 2, "conv1", "bn1"))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate(blocks_per_stage):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            x = _block(x, convolutions, 64 * 2**stage, stride, f"layer{stage + 1}.{block}")
    if with_head:
        x = keras.layers.Dense(1000, name="fc")(keras.layers.GlobalAveragePooling2D()(x))
    return keras.Model(images, x, name=f"resnet{depth}")


def _block(x: Any, convolutions: tuple[tuple[int, int], ...], width: int, stride: int, name: str) -> Any:
    shortcut, filters = x, width * convolutions[-1][1]
    if stride > 1 or x.shape[-1] != filters:
        shortcut = _convolve(x, filters, 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
    strided = [kernel for kernel, _ in convolutions].index(3) + 1
    for number, (kernel, multiple) in enumerate(convolutions, 1):
        step = stride if number == strided else 1
        x = _convolve(x, width * multiple, kernel, step, f"{name}.conv{number}", f"{name}.bn{number}")
        if number < len(convolutions):
            x = keras.layers.ReLU()(x)
    return keras.layers.ReLU(name=f"{name}.out")(keras.layers.Add()([x, shortcut]))


def _convolve(x: Any, filters: int, kernel: int, stride: int, name: str, norm_name: str) -> Any:
    if stride > 1 and kernel > 1:  # PyTorch pads both sides alike; a strided "same" does not.
        x = keras.layers.ZeroPadding2D(kernel // 2)(x)
    padding = "same" if stride == 1 else "valid"
    x = keras.layers.Conv2D(filters, kernel, stride, padding, use_bias=False, name=name)(x)
    return keras.layers.BatchNormalization(epsilon=1e-5, momentum=0.9, name=norm_name)(x)


def _from_timm(model: keras.Model, tensor: Tensors) -> None:
    for layer in model.layers:
        if isinstance(layer, keras.layers.Conv2D):
            layer.set_weights([keras_kernel(tensor(f"{layer.name}.weight"))])
        elif isinstance(layer, keras.layers.BatchNormalization):
            parts = ("weight", "bias", "running_mean", "running_var")
            layer.set_weights([tensor(f"{layer.name}.{part}") for part in parts])
    copy_dense_layers(model, tensor, ["fc"])


def _timm(repository: str) -> TimmSource:
    return TimmSource(origin=repository, scaling="torch", size=224, licence="Apache-2.0", convert=_from_timm)


RESNET50 = Backbone(
    "resnet50",
    application(keras.applications.ResNet50),
    (
        KerasSource(
            origin="keras-applications/resnet/resnet50",
            scaling="caffe",
            size=224,
            licence="MIT",
            md5="4d473c1dd8becc155b73f8504c6f6626",
            md5_with_head="2cb95161c43110f7111970584f804107",
        ),
    ),
    last_frozen="conv5_block2_out",
    cam_layer="conv5_block3_out",
    quick=PROBE_FIRST,
)
RESNET50_V15 = Backbone(
    "resnet50_v15",
    functools.partial(_build_v15, 50),
    (_timm("timm/resnet50.a1_in1k"),),
    last_frozen="layer4.1.out",
    cam_layer="layer4.2.out",
    quick=PROBE_FIRST,
)
RESNET18 = Backbone(
    "resnet18",
    functools.partial(_build_v15, 18),
    (_timm("timm/resnet18.a1_in1k"),),
    last_frozen="layer4.0.out",
    cam_layer="layer4.1.out",
    quick=PROBE_FIRST,
)
