"""Loading a Keras file in safe mode, in which no code from it is run, and saying why one cannot be loaded."""

import io
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from dcam.errors import DcamError, brief
from dcam.graph.classifier import require_finite
from dcam.graph.keras_internals import load_zip
from dcam.graph.older_keras import from_h5, from_keras_2_zip

_WAY_ACROSS = 'see "Older files" in docs/models.md'

_WEIGHTS_ALONE = "holds weights but no layers; load them into the model, and save that"
_KERAS_FILE = "give the Keras model that it was converted from"
# What a file is, by a pattern for its first bytes.
_OTHER_FILES = {
    rb"version https://git-lfs": "is a Git LFS pointer, and not the model; fetch that with `git lfs pull`",
    rb"....TFL3": f"is a LiteRT (TensorFlow Lite) file, which has no gradients; {_KERAS_FILE}",
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x3a]": f"is an ONNX file, which has no gradients; {_KERAS_FILE}",
    rb'.{4}\x00{4}\{"': _WEIGHTS_ALONE,
    rb"\x80[\x02-\x05]": "is a pickle, which dcam never opens; save the model as a .keras file",
    rb"\s*<(!DOCTYPE|html)": "is a web page, and not the model; download the raw file",
    rb"\Z": "is empty",
}


def load_keras(path: Path) -> keras.Model:
    """The model is not compiled, but its `loss` is the description of the loss that it was compiled with."""
    with path.open("rb") as file:
        start = file.read(64)
    for pattern, cause in _OTHER_FILES.items():
        if re.match(pattern, start, re.DOTALL):
            raise DcamError(f"{path}: {cause}")
    version = ""
    try:
        # A .keras file holds an HDF5 file, which h5py may find there, so the zip's signature is tried first.
        if start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                version, loss = _facts_of_zip(path, archive)
                model = _from_zip(path, archive, version)
        elif h5py.is_hdf5(path):
            with h5py.File(path) as file:
                version, loss = _facts_of_h5(path, file)
                model = from_h5(file, version)
        else:
            raise DcamError(f"{path}: is neither a .keras nor an .h5 file")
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


def _facts_of_h5(path: Path, file: h5py.File) -> tuple[str, Any]:
    """The version of Keras that wrote the file, and its loss."""
    if "model_config" not in file.attrs:
        raise DcamError(f"{path}: {_WEIGHTS_ALONE}")
    version = os.fsdecode(file.attrs.get("keras_version", "2.0.0"))
    return version, json.loads(file.attrs.get("training_config", "{}")).get("loss")


def _facts_of_zip(path: Path, archive: zipfile.ZipFile) -> tuple[str, Any]:
    names = archive.namelist()
    if any(name.endswith("data.pkl") for name in names):
        raise DcamError(f"{path}: is a PyTorch file; dcam takes Keras models")
    if "config.json" not in names:
        raise DcamError(f"{path}: is a zip archive, and not a model; unpack it, and name the model's file")
    metadata, config = (json.loads(archive.read(name)) for name in ("metadata.json", "config.json"))
    return str(metadata.get("keras_version")), (config.get("compile_config") or {}).get("loss")


def _from_zip(path: Path, archive: zipfile.ZipFile, version: str) -> keras.Model:
    if version.startswith("2."):
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as weights:
            return from_keras_2_zip(archive.read("config.json"), weights, version)
    with path.open("rb") as file:
        return load_zip(file)


def _cause(error: BaseException) -> str:
    """Keras wraps the cause in one error for each enclosing model, and each quotes a whole config."""
    text = str(error)
    if found := re.search(r"Could not locate \w+ '(.*?)'|Unknown \w+: '(.*?)'", text):
        name = found[1] or found[2]
        return f"it has a custom layer or function, {name}; import the code that registers it, and use Python"
    if "safe_mode" in text:
        return "it has a Lambda layer, and dcam runs no code from a file; replace that with Keras layers"
    inner = text.rpartition("Exception encountered: ")[2]
    return brief(
        ValueError(re.sub(r"(\n\s*\n|Full object config).*", "", inner, flags=re.DOTALL)), 400
    ).rstrip(".")
