"""Rebuilding the model in an .h5 file or in a .keras file of Keras 2, which Keras 3 often misreads."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import h5py
import keras
import numpy as np

from dcam.graph.keras_internals import inner_layers, stored_array, stored_groups
from dcam.graph.older_layers import layer_of

_MODELS = ("Sequential", "Functional", "Model")


def from_h5(file: h5py.File, version: str) -> keras.Model:
    model = _built(json.loads(file.attrs["model_config"], object_hook=_decoded), version)
    groups = {name.replace("/", "_"): arrays for name, arrays in stored_groups(file).items() if arrays}
    layers = [layer for layer in model.layers if layer.weights]
    # Keras 2.0 and 2.1 do not name a nested Sequential model in the config.
    names = list(groups) if isinstance(model, keras.Sequential) else [layer.name for layer in layers]
    if len(layers) != len(groups) or len(model.weights) != len({id(w) for x in layers for w in x.weights}):
        raise ValueError("its weights do not fit its layers")
    for layer, name in zip(layers, names, strict=True):
        _assign(layer, groups[name])
    return model


def from_keras_2_zip(config: bytes, weights: h5py.File, version: str) -> keras.Model:
    entry = json.loads(config, object_hook=_decoded)
    model, paths = _built(entry, version), list[str]()
    weights.visit(paths.append)
    stored = {_plain(path): path for path in paths}

    def fill(layer: keras.Model, entry: dict[str, Any], place: str) -> None:
        """The file numbers each model's layers by class, in the order of its config."""
        named, seen = {each.name: each for each in layer.layers}, Counter[str]()
        for part in _parts(entry):
            kind, inner = part["class_name"], named.get(part["config"]["name"].replace("/", "_"))
            path = f"{place}layers/{kind}{seen[kind] or ''}/"
            seen[kind] += 1
            if isinstance(inner, keras.Model):
                fill(inner, part, path)
            elif inner is not None:
                keys = [_plain(f"{path}vars/{n}") for n in range(len(inner.weights))]
                _assign(inner, {key: stored_array(weights, stored[key]) for key in keys if key in stored})

    fill(model, entry, "")
    return model


def _plain(path: str) -> str:
    """Keras 2.13 has another word for layers, and on Windows the separator is a backslash."""
    return (
        path.replace("_layer_checkpoint_dependencies", "layers").replace("\\", "/").replace("_", "").lower()
    )


def _assign(layer: keras.Layer, arrays: dict[str, np.ndarray]) -> None:
    """Matches by name where it can, since the stored order depends on which layers were frozen."""
    variables = layer.trainable_weights + layer.non_trainable_weights
    values = list(arrays.values())
    if len(values) != len(variables):
        raise ValueError(f"layer {layer.name!r} has {len(variables)} weights, but {len(values)} are stored")
    wanted = [_key("/".join(variable.path.split("/")[-2:])) for variable in variables]
    # TensorFlow may have put the models' names before a layer's, or a number after it.
    for addition in ("^$", r"^.*/(?=.*/)", r"_\d+(?=/[^/]*$)"):
        named = {_key(re.sub(addition, "", name)): array for name, array in arrays.items()}
        if sorted(named) == sorted(wanted):
            values = [named[key] for key in wanted]
            break
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
    for each in inner_layers(layer):
        if hasattr(each, "finalize_state"):
            each.finalize_state()


def _key(name: str) -> str:
    return name.removesuffix(":0").replace("/depthwise_kernel", "/kernel").replace("/", "_")


def _decoded(entry: dict[str, Any]) -> Any:
    match entry:
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__tuple__"}:
            return tuple(entry["items"] if "items" in entry else entry["config"]["value"])
        case {"class_name": "__tensor__" | "__numpy__", "config": config}:
            return np.array(config["value"], config["dtype"])
        case {"class_name": "__keras_tensor__", "config": config}:
            return config["keras_history"]
        case {"class_name": "__slice__", "config": span}:
            return span
        case {"start": start, "stop": stop, "step": step} if len(entry) == 3:
            return slice(start, stop, step)
    return entry


def _parts(entry: dict[str, Any]) -> list[dict[str, Any]]:
    return entry["config"] if isinstance(entry["config"], list) else entry["config"]["layers"]


def _input(entry: dict[str, Any]) -> Any:
    """The input that a layer declares, or that the first layer of a model does; None if there is none."""
    config = {} if isinstance(entry["config"], list) else entry["config"]
    if entry["class_name"] in _MODELS and (start := _input(_parts(entry)[0])) is not None:
        return start
    shape = config.get("batch_input_shape") or config.get("batch_shape") or config.get("build_input_shape")
    own = config if entry["class_name"] == "InputLayer" else {"name": ""}
    name = own["name"].replace("/", "_") or None
    return keras.Input(batch_shape=shape, dtype=own.get("dtype"), name=name) if shape else None


def _built(entry: dict[str, Any], version: str, is_nested: bool = False) -> Any:
    if entry["class_name"] not in _MODELS:
        return layer_of(entry, version)
    config = {} if isinstance(entry["config"], list) else entry["config"]
    parts = [part for part in _parts(entry) if part["class_name"] != "InputLayer"]
    layers = [_built(part, version, is_nested=True) for part in parts]
    name = config.get("name", entry.get("name", "")).replace("/", "_") or None
    if entry["class_name"] == "Sequential":
        # A nested one records the shape that it was first tried on, which need not be the one that it gets.
        start = None if is_nested else _input(entry)
        model = keras.Sequential(layers if start is None else [start, *layers], name=name)
    else:
        model = keras.Model(
            *_wired(config, dict(zip((p["name"] for p in parts), layers, strict=True))), name=name
        )
    flags = [(layer, layer.trainable) for layer in inner_layers(model)[1:]]
    for layer, flag in [(model, config.get("trainable", True)), *flags]:
        layer.trainable = flag  # Setting a model's flag sets those of its layers too.
    return model


def _wired(config: dict[str, Any], layers: dict[str, Any]) -> tuple[Any, Any]:
    """The inputs and outputs of a functional model, whose config names a tensor as [layer, call, output]."""
    parts = {part["name"]: part for part in config["layers"]}
    made = {name: [] if name in layers else [[_input(part)]] for name, part in parts.items()}
    sources: list[Any] = []

    def each_tensor(item: Any, function: Callable[[Any], Any]) -> Any:
        match item:
            case [str(name), int(), int(), *_] if name in parts:
                return function(item)
            case ["_CONSTANT_VALUE", _, value, *_]:
                return value
            case list() | tuple():
                return type(item)(each_tensor(each, function) for each in item)
            case dict():
                return {key: each_tensor(each, function) for key, each in item.items()}
        return item

    waiting = [(name, _arguments(node)) for name in layers for node in parts[name]["inbound_nodes"]]
    each_tensor([[arguments for _, arguments in waiting], config["output_layers"]], sources.append)
    # Most versions count the calls of a nested model from 1, and those of a layer from 0.
    first = {name: call for name, call, *_ in sorted((each[:2] for each in sources), reverse=True)}

    def tensor(source: Any) -> Any:
        return made[source[0]][source[1] - first.get(source[0], 0)][source[2]]

    while waiting:
        later: list[Any] = []
        for name, arguments in waiting:
            try:
                args, kwargs = each_tensor(arguments, tensor)
            except IndexError:  # A layer that is called twice may need one that is listed after it.
                later.append((name, arguments))
            else:
                made[name].append(keras.tree.flatten(layers[name](*args, **kwargs)))
        if len(later) == len(waiting):
            raise ValueError(f"layer {later[0][0]!r} has an input that no layer makes")
        waiting = later
    ends = (each_tensor(config[key], tensor) for key in ("input_layers", "output_layers"))
    inputs, outputs = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in ends)
    return inputs, outputs


def _arguments(node: Any) -> tuple[Any, Any]:
    """Keras 2 lists a call's input tensors, and repeats its keywords after each."""
    if isinstance(node, dict) and "args" in node:
        return node["args"], node["kwargs"]
    last = node
    while not isinstance(last, list) or not isinstance(last[0], str):
        last = list(last.values() if isinstance(last, dict) else last)[-1]
    is_one = isinstance(node, list) and len(node) == 1
    return [node[0] if is_one else node], last[3] if len(last) > 3 else {}
