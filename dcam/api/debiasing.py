"""`dcam.debias`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import pandas as pd

from dcam import cluster
from dcam.api.debiased_model import DebiasedModel, load
from dcam.biases import Levels, Named
from dcam.data import imagenet
from dcam.data.arrays import open_arrays
from dcam.data.labels import BY_EVIDENCE, LabelRules
from dcam.data.sources import PathLike, open_data
from dcam.errors import DcamError
from dcam.models.backbones import BACKBONES
from dcam.models.float32 import float32_layers
from dcam.models.imagenet_model import backbone_named
from dcam.runs.bias_choice import bias_for
from dcam.runs.camera_survey import for_camera
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.model_spec import ModelChoice
from dcam.runs.train import plan_training, run_training


@float32_layers()
def debias(
    model: keras.Model | DebiasedModel | PathLike,
    data: Any,
    bias: Named = "blur",
    *,
    classes: Sequence[str] | None = None,
    scaling: str | None = None,
    levels: Levels = None,
    degraded: PathLike | None = None,
    camera: PathLike | None = None,
    variant: str | None = None,
    method: str | None = None,
    cut_layer: str | None = None,
    cam_layer: str | None = None,
    output: str | int | None = None,
    weights: str | None = None,
    image_size: int | None = None,
    strict: bool = False,
    label_separator: str | None = None,
    label_case: str | None = None,
    preset: str = "quick",
    recipe: str | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> DebiasedModel:
    """Trains a copy of a classifier so that its maps of degraded photos match its maps of clean ones.

    The result's `scores` compare it with the original, on test photos.

    Args:
        model: your Keras classifier, its file or a `DebiasedModel`, which is the teacher and is left
            unchanged; a built-in backbone's name, which gets a new head; or `"imagenet:BACKBONE"`, which
            keeps its own.
        data: class folders, a plain folder of photos, a CSV, a prepared dataset or a privacy bundle. Or
            photos in memory, as RGB in 0-255: an array or a list of them, `(images, labels)`, or a
            `tf.data.Dataset` of either.
        bias: the fault to simulate: a name, your own `function(image, level)`, or a list for a mixture. Pairs
            and bundles bring their own.
        classes: your model's class names, in its order. By default the data's, sorted.
        scaling: what your model expects of RGB in 0-255: `"none"` (the default), `"unit"` (0 to 1), `"tf"`
            (-1 to 1), `"caffe"`, `"torch"`, or a mean and deviation such as `"0.13/0.31"`. Put `bgr:` in
            front for OpenCV's channel order.
        levels: the levels to evaluate, whose range training draws from. For a mixture, a dict by name.
        degraded: a folder of really degraded photos, under the same relative names as the clean ones.
        camera: a folder of a camera's photos. Their faults are found, and take the place of `bias`.
        variant: by default the recipe's debiased model for all levels; for pairs, that for one.
        method: the kind of map, one of `grad_cam`'s five that use a gradient.
        cut_layer: your model's last frozen layer under the paper's recipe.
        cam_layer: the layer of your model to map. By default, as in `grad_cam`.
        output: the name or number of your model's class output, if that is not clear.
        weights: a backbone's weights: `"imagenet"` (the default), `"keras"`, `"timm"`, a file or `"none"`.
        image_size: the side that photos are resized to, if the model leaves it open.
        strict: raise on an unreadable photo, rather than skip it with a warning.
        label_separator: what stands between a table's labels in one cell: a character, `"space"` or `"none"`.
        label_case: `"keep"` or `"ignore"`, for a table's labels that differ only in case.
        preset: `"smoke"`, `"quick"` or `"paper"`.
        recipe: `"deep"` adds a front end and adapters, and `"paper"` retrains the last block. By default
            deep, unless the model is large and there is no GPU.
        out: a folder for the model and its report. A killed run resumes from it. By default none is kept.
        **settings: changes to the preset, named as the flags are, such as `epochs=10`.
    """
    backbone = model if isinstance(model, str) and model in BACKBONES else None
    own, rules = None if backbone else model, LabelRules(label_separator, label_case)
    if isinstance(data, str | os.PathLike):
        dataset = open_data(data, strict, degraded, rules)
    elif degraded or rules != BY_EVIDENCE:
        raise DcamError("degraded, label_separator and label_case apply only to data in files")
    else:
        dataset = open_arrays(data, getattr(data, "class_names", None) or classes or _class_names(model))
        classes = None if backbone else classes
    choice = ModelChoice(
        own, classes, scaling, cut_layer, cam_layer, backbone, weights, image_size, method, output
    )
    if bias == "blur" and camera:
        bias = "camera"
    fault = bias_for(dataset, None if bias == "blur" and dataset.is_degraded else bias, levels)
    earlier = EarlierRun.at(Path(out).expanduser() if out else None)
    plan = plan_training(dataset, choice, fault, variant, preset, recipe, settings, earlier)
    if camera:
        plan = for_camera(plan, Path(camera).expanduser(), strict, earlier)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch).expanduser()
        run_training(plan, folder, report=out is not None)
        result = load(folder)
        if cluster.is_chief():
            result.scores = pd.read_csv(folder / "results.csv")
        return result


def _class_names(model: object) -> list[str] | None:
    """Those that the model itself knows."""
    if isinstance(model, str | os.PathLike) and Path(model).expanduser().is_dir():
        model = load(model)
    if isinstance(model, DebiasedModel):
        return model.classes
    return list(imagenet.NAMES.values()) if backbone_named(model) else None
