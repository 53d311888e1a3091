"""Loading a Keras file in safe mode, in which no code from it is run, and saying why one cannot be loaded."""

import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from dcam.errors import DcamError, brief
from dcam.models.classifier import require_finite

_WAY_ACROSS = 'see "Older files" in docs/models.md'


def load_keras(path: Path) -> keras.Model:
    """The model is not compiled, but its `loss` is the description of the loss that it was compiled with."""
    version = ""
    try:
        version, loss = _facts(path)
        with tempfile.TemporaryDirectory() as scratch:
            file = _mended(path, Path(scratch, "model.h5")) if h5py.is_hdf5(path) else path.resolve()
            model = keras.saving.load_model(file, compile=False, safe_mode=True)
    except DcamError:
        raise
    except Exception as error:  # Keras passes on whatever zipfile, h5py or a layer raised.
        old = f". It was saved by Keras {version}; {_WAY_ACROSS}" if version.startswith(("1.", "2.")) else ""
        raise DcamError(f"{path}: cannot be loaded as a Keras model: {_cause(error)}{old}") from error
    require_finite(model, str(path))
    model.loss = loss
    return model


def refuse_saved_model(path: Path) -> None:
    if any(path.glob("saved_model.pb*")) or any(path.glob("[0-9]*/saved_model.pb*")):
        raise DcamError(
            f"{path}: is a TensorFlow SavedModel, whose layers Keras 3 cannot read; dcam needs a .keras or "
            f".h5 file, or its own model folder; {_WAY_ACROSS}"
        )


def _facts(path: Path) -> tuple[str, Any]:
    """The version of Keras that wrote the file, and its loss."""
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                raise DcamError(
                    f"{path}: holds weights but no layers; load them into the model, and save that"
                )
            return str(file.attrs.get("keras_version")), json.loads(
                file.attrs.get("training_config", "{}")
            ).get("loss")
    with zipfile.ZipFile(path) as archive:
        metadata, config = (json.loads(archive.read(name)) for name in ("metadata.json", "config.json"))
    return str(metadata.get("keras_version")), (config.get("compile_config") or {}).get("loss")


def _mended(path: Path, copy: Path) -> Path:
    """A copy of an .h5 file, with the habits of Keras 2 that Keras 3 trips on put in today's terms."""
    with h5py.File(shutil.copyfile(path, copy), "r+") as file:
        file.attrs["model_config"] = json.dumps(json.loads(file.attrs["model_config"], object_hook=_mend))
    return copy


def _mend(entry: dict[str, Any]) -> dict[str, Any]:
    kind, config = str(entry.get("class_name")), entry.get("config", {})
    if kind.startswith("DepthwiseConv") and config.get("groups") == 1:
        del config["groups"]
    if kind == "BatchNormalization" and isinstance(config["axis"], list) and len(config["axis"]) == 1:
        config["axis"] = config["axis"][0]
    if kind in ("Functional", "Model") and isinstance(config["layers"][-1]["inbound_nodes"][0], list):
        # Keras 2 counted the calls of a nested model from 1, and wrote a single tensor as a list of one.
        nested = {each["name"] for each in config["layers"] if "layers" in each["config"]}
        nodes = [node for each in config["layers"] for node in each["inbound_nodes"]]
        for source in (source for node in (*nodes, config["output_layers"]) for source in node):
            if isinstance(source, list) and source[0] in nested and source[1] > 0:
                source[1] -= 1
        for key in ("input_layers", "output_layers"):
            if isinstance(config[key], list) and len(config[key]) == 1:
                config[key] = config[key][0]
    return entry


def _cause(error: BaseException) -> str:
    """Keras wraps the cause in one error for each enclosing model, and each quotes a whole config."""
    text = str(error)
    if found := re.search(r"Could not locate \w+ '(.*?)'|Unknown \w+: '(.*?)'", text):
        name = found[1] or found[2]
        if name in ("TFOpLambda", "SlicingOpLambda", "Functional", "Sequential"):
            return f"Keras 3 cannot read its {name}"
        return f"it has a custom layer or function, {name}; import the code that registers it, and use Python"
    if "safe_mode" in text:
        return "it has a Lambda layer, and dcam runs no code from a file; replace that with Keras layers"
    inner = text.rpartition("Exception encountered: ")[2]
    return brief(
        ValueError(re.sub(r"(\n\s*\n|Full object config).*", "", inner, flags=re.DOTALL)), 400
    ).rstrip(".")
