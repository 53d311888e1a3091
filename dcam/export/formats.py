"""Exporting a model in a format that is named."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, check_choice
from dcam.export.deployable import Deployable, Format
from dcam.io.devices import true_float32
from dcam.registries import FORMATS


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
    with tf.device("CPU"), true_float32():  # A GPU rounds more than a correct export may differ.
        return chosen.export(model, folder)
