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

_WAY_ACROSS = 'see "Older files" in docs/howto.md'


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
    """A copy of an .h5 file without the `groups=1` of Keras 2's depthwise layers, which Keras 3 refuses."""

    def mend(entry: dict[str, Any]) -> dict[str, Any]:
        if str(entry.get("class_name")).startswith("DepthwiseConv") and entry["config"].get("groups") == 1:
            del entry["config"]["groups"]
        return entry

    with h5py.File(shutil.copyfile(path, copy), "r+") as file:
        file.attrs["model_config"] = json.dumps(json.loads(file.attrs["model_config"], object_hook=mend))
    return copy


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
    return brief(ValueError(re.sub(r"\n\s*\n.*", "", inner, flags=re.DOTALL)), 400).rstrip(".")
