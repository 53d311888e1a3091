"""The export formats. A new one is a subclass of `Format` and an entry in `FORMATS`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam.errors import DcamError, check_choice
from dcam.export.deployable import Deployable, Format
from dcam.export.keras_file import KerasFile
from dcam.export.litert import LiteRT
from dcam.export.onnx_file import Onnx
from dcam.export.saved_model import SavedModel

FORMATS: dict[str, Any] = {each.name: each for each in (SavedModel, LiteRT, Onnx, KerasFile)}


def export(model: Deployable, name: str, folder: Path, options: Mapping[str, Any]) -> Path:
    check_choice("format", name, FORMATS)
    if strays := options.keys() - {field.name for field in dataclasses.fields(FORMATS[name])}:
        raise DcamError(f"{min(strays)} does not apply to the format {name}")
    if options.get("level_head") and "bias_level" not in model.model.output_names:
        raise DcamError("level_head was asked for, but this model predicts no level")
    if not all(np.isfinite(variable.numpy()).all() for variable in model.model.weights):
        raise DcamError("the model has weights that are not finite, so it would serve NaN")
    chosen: Format = FORMATS[name](**options)
    if model.card.task == "caption" and not chosen.takes_captioners:
        raise DcamError(f"the format {name} takes a classifier; export a captioner as saved_model")
    return chosen.export(model, folder)
