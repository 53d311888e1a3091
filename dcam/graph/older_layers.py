"""The layers and operations that an .h5 file or a file of Keras 2 describes, in the terms of Keras 3."""

import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

# The weights are stored and the shapes follow from the input, so no answer depends on these settings.
_IDLE = re.compile(".*_initializer|(batch_input|query|key|value)_shape")
_DTYPES = {"DT_HALF": "float16", "DT_FLOAT": "float32", "DT_DOUBLE": "float64"}


def layer_of(entry: dict[str, Any], version: str) -> Any:
    """A layer or, for an operation between layers, a function. `version` is that of the file's Keras."""
    kind, config = entry["class_name"], entry["config"]
    is_keras_3_operation = "trainable" not in config and kind != "InputLayer" and version.startswith("3.")
    if kind in ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer") or is_keras_3_operation:
        return _operation(kind, config)
    return keras.saving.deserialize_keras_object(_description(entry, version), safe_mode=True)


def _description(entry: Any, version: str) -> Any:
    """Anything but a layer's entry is left as it is."""
    if (
        not isinstance(entry, dict)
        or not isinstance(entry.get("config"), dict)
        or "name" not in entry["config"]
    ):
        return entry
    kind, config = entry["class_name"], {k: _description(v, version) for k, v in entry["config"].items()}
    if kind.endswith("Policy"):
        return config["name"] if kind == "Policy" else entry
    config |= {"name": config["name"].replace("/", "_"), "dtype": config.get("dtype") or "float32"}
    if version.startswith("2."):
        kind, config = _as_keras_3(kind, config, version)
    if kind == "Lambda":
        raise ValueError("safe_mode allows no Lambda layer")
    if not hasattr(keras.layers, kind) or not str(entry.get("module", "keras")).startswith("keras"):
        config.pop("batch_input_shape", None)
        return {"class_name": kind, "config": config, "registered_name": entry.get("registered_name") or kind}
    kept = {key: value for key, value in config.items() if not _IDLE.fullmatch(key)}
    return {"class_name": kind, "config": kept, "module": "keras.layers"}


def _as_keras_3(kind: str, config: dict[str, Any], version: str) -> tuple[str, dict[str, Any]]:
    """The class and settings that answer in Keras 3 as these did in Keras 2."""
    basics: dict[str, Any] = {key: config[key] for key in ("name", "trainable", "dtype") if key in config}
    if re.match("DepthwiseConv|SeparableConv|Conv.DTranspose", kind):  # They list settings that they ignore.
        unused = ("groups",) if "Transpose" in kind else ("groups", "kernel_regularizer", "kernel_constraint")
        config = {key: value for key, value in config.items() if key not in unused}
    match kind, config:
        case _, {"activation": "hard_sigmoid"} | {"recurrent_activation": "hard_sigmoid"}:
            raise ValueError(f"layer {config['name']!r} has a hard_sigmoid, which differs in Keras 3")
        case "UpSampling2D", {"interpolation": "bilinear"} if re.fullmatch(r"2\.[23]\.\d", version):
            raise ValueError(f"layer {config['name']!r} upsamples bilinearly, which differs in Keras 3")
        case _, {"activation": "softmax_v2"}:
            return kind, config | {"activation": "softmax"}
        case "BatchNormalization" | "BatchNormalizationV1" | "SyncBatchNormalization", _:
            return "BatchNormalization", config | {"axis": np.array(config.get("axis", -1)).item()}
        case "LeakyReLU", {"alpha": slope}:
            return kind, basics | {"negative_slope": slope}
        case "ThresholdedReLU", {"theta": threshold}:
            return "ReLU", basics | {"threshold": threshold}
        case "RandomCrop", {"height": height, "width": width}:  # Keras 2 resizes outside training.
            return "Resizing", basics | {"height": height, "width": width, "crop_to_aspect_ratio": True}
        case "RandomHeight" | "RandomWidth", _:
            return "Identity", basics
    return kind, config


def _operation(kind: str, config: dict[str, Any]) -> Callable[..., Any]:
    node = config.get("node_def", {})
    name = node.get("op") or config.get("function") or kind
    function = next((each for names, each in _OPERATIONS.items() if name in names.split()), None)
    if function is None:
        raise ValueError(f"it has the operation {name} between its layers, which dcam does not translate")
    settings = {key: value for key, value in config.items() if key in ("axis", "dtype") and kind == name}
    for key, attribute in node.get("attr", {}).items():
        if key.endswith(("_mask", "data_format")):
            settings[key] = attribute.get("i", attribute.get("s"))
        elif key == "DstT":
            settings["dtype"] = _DTYPES.get(attribute["type"], attribute["type"][3:].lower())

    def call(*args: Any, name: Any = None, **kwargs: Any) -> Any:
        inputs = keras.tree.flatten(args) if node else list(args)
        for position, value in sorted(config.get("constants", {}).items()):
            inputs.insert(int(position), value)
        return function(*inputs, **settings, **kwargs)

    return call


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keras would take a list of numbers for several arguments."""
    return lambda x, y: function(
        *(np.array(v, np.float32) if isinstance(v, list | tuple) else v for v in (x, y))
    )


def _bias_add(x: Any, bias: Any, data_format: str | None = None) -> Any:
    is_first = data_format in ("NCHW", "TkNIVw==")  # A graph's node stores it in base64.
    return _arithmetic(ops.add)(x, [[[each]] for each in bias] if is_first else bias)


def _get_item(x: Any, slice_spec: Any) -> Any:
    return x[tuple(slice_spec) if isinstance(slice_spec, list) else slice_spec]


def _strided_slice(x: Any, begin: Any, end: Any, strides: Any, **masks: str) -> Any:
    key: list[Any] = []
    for n, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        marks = {name.removesuffix("_mask") for name, mask in masks.items() if int(mask) >> n & 1}
        span = slice(None if "begin" in marks else start, None if "end" in marks else stop, step)
        others = {"ellipsis": ..., "new_axis": None, "shrink_axis": start}
        key.append(next((index for mark, index in others.items() if mark in marks), span))
    return _get_item(x, key)


# An operation has its names as a TensorFlow function, as a graph's node and as a class of Keras 3.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "math.add __operators__.add AddV2 Add": _arithmetic(ops.add),
    "math.subtract Sub Subtract": _arithmetic(ops.subtract),
    "math.multiply Mul Multiply": _arithmetic(ops.multiply),
    "math.truediv math.divide RealDiv TrueDivide Divide": _arithmetic(ops.true_divide),
    "math.pow Pow Power": _arithmetic(ops.power),
    "math.negative Neg Negative": ops.negative,
    "nn.bias_add BiasAdd": _bias_add,
    "cast Cast": ops.cast,
    "__operators__.getitem GetItem": _get_item,
    "StridedSlice": _strided_slice,
    "Stack": ops.stack,
}
