"""ResNet v1.5 in Keras, with layers named as timm names its weights.

These stride on the 3×3 convolution, so their weights do not fit `keras.applications.ResNet50`.
"""

from pathlib import Path
from typing import Any

import keras
import safetensors.numpy

from dcam.errors import DcamError

# Blocks per stage, and each block's convolutions as (kernel size, multiple of the stage's width).
_DESIGNS = {
    18: ((2, 2, 2, 2), ((3, 1), (3, 1))),
    50: ((3, 4, 6, 3), ((1, 1), (3, 1), (1, 4))),
}


def build(depth: int, size: int, weights: Path | None) -> keras.Model:
    """The convolutional part, from scaled images to the last block's output."""
    blocks_per_stage, convolutions = _DESIGNS[depth]
    images = keras.Input((size, size, 3))
    x = keras.layers.ReLU()(_convolve(images, 64, 7, 2, "conv1", "bn1"))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate(blocks_per_stage):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            x = _block(x, convolutions, 64 * 2**stage, stride, f"layer{stage + 1}.{block}")
    model = keras.Model(images, x, name=f"resnet{depth}")
    if weights:
        _load(model, weights)
    return model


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


def _load(model: keras.Model, path: Path) -> None:
    tensors = safetensors.numpy.load_file(path)
    try:
        for layer in model.layers:
            if isinstance(layer, keras.layers.Conv2D):
                layer.set_weights([tensors[f"{layer.name}.weight"].transpose(2, 3, 1, 0)])
            elif isinstance(layer, keras.layers.BatchNormalization):
                parts = ("weight", "bias", "running_mean", "running_var")
                layer.set_weights([tensors[f"{layer.name}.{part}"] for part in parts])
    except KeyError as error:
        raise DcamError(f"it has no tensor {error}") from error
    # A deeper network of the same family holds every tensor of a shallower one.
    names = {layer.name for layer in model.layers} | {"fc"}
    if extra := [key for key in tensors if key.rpartition(".")[0] not in names]:
        raise DcamError(f"it has an unknown tensor {extra[0]!r}")
