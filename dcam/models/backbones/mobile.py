"""MobileNet v3 and EfficientNet, from `keras.applications`, with timm's weights."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
from keras import layers

from dcam.models.backbones.backbone import PROBE_FIRST, Backbone, application
from dcam.models.pretrained import Tensors, TimmSource, keras_kernel

_NORM_EPSILON = 1e-5


def _as_in_pytorch(constructor: Callable[..., keras.Model], size: int, with_head: bool) -> keras.Model:
    """The architecture without its own input scaling, and with PyTorch's padding and batch norm epsilon."""

    def changed(layer: keras.Layer) -> keras.Layer:
        config = layer.get_config()
        if isinstance(layer, layers.BatchNormalization):
            config["epsilon"] = _NORM_EPSILON
        if config.get("strides") == (2, 2):
            config["padding"] = "valid"
        return type(layer).from_config(config)

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, layers.Rescaling | layers.Normalization | layers.ZeroPadding2D):
            return args[0]
        if getattr(layer, "strides", None) == (
            2,
            2,
        ):  # Keras pads the far side more; PyTorch pads both alike.
            args = (layers.ZeroPadding2D(layer.kernel_size[0] // 2)(args[0]),)
        return layer(*args, **kwargs)

    model = application(constructor)(size, with_head)
    last_norm = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)][-1]
    model.layers[model.layers.index(last_norm) + 1].name = "top_activation"  # MobileNet's has only a number.
    return keras.models.clone_model(model, clone_function=changed, call_function=call)


def _blocks(stages: Sequence[int], without_gate: int | None = None) -> Iterator[str]:
    """timm's names for the layers with weights, in the order in which they run."""
    yield from ("conv_stem", "bn1")
    for stage, count in enumerate(stages):
        gate = [] if stage == without_gate else ["se.conv_reduce", "se.conv_expand"]
        parts = ["conv_pw", "bn1", "conv_dw", "bn2", *gate, "conv_pwl", "bn3"]
        for block in range(count):
            for part in parts if stage else ["conv_dw", "bn1", *gate, "conv_pw", "bn2"]:
                yield f"blocks.{stage}.{block}.{part}"


def _from_timm(names: Sequence[str], model: keras.Model, tensor: Tensors) -> None:
    # The last names are the head's, which the model may lack.
    for layer, name in zip((layer for layer in model.layers if layer.weights), names, strict=False):
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights(
                [tensor(f"{name}.{part}") for part in ("weight", "bias", "running_mean", "running_var")]
            )
        else:
            kernel = keras_kernel(tensor(f"{name}.weight")).reshape(layer.kernel.shape)
            layer.set_weights([kernel, tensor(f"{name}.bias")] if layer.use_bias else [kernel])


def _timm(repository: str, *names: str) -> TimmSource:
    convert = functools.partial(_from_timm, names)
    return TimmSource(origin=repository, scaling="torch", size=224, licence="Apache-2.0", convert=convert)


MOBILENET_V3_SMALL = Backbone(
    "mobilenet_v3_small",
    functools.partial(_as_in_pytorch, keras.applications.MobileNetV3Small),
    (
        _timm(
            "timm/mobilenetv3_small_100.lamb_in1k",
            *_blocks((1, 2, 3, 2, 3), without_gate=1),
            *("blocks.5.0.conv", "blocks.5.0.bn1", "conv_head", "classifier"),
        ),
    ),
    last_frozen="expanded_conv_9_add",
    cam_layer="top_activation",
    quick=PROBE_FIRST,
)
EFFICIENTNET_B0 = Backbone(
    "efficientnet_b0",
    functools.partial(_as_in_pytorch, keras.applications.EfficientNetB0),
    (
        _timm(
            "timm/efficientnet_b0.ra_in1k", *_blocks((1, 2, 2, 3, 3, 4, 1)), "conv_head", "bn2", "classifier"
        ),
    ),
    last_frozen="block6d_add",
    cam_layer="top_activation",
    quick=PROBE_FIRST,
)
