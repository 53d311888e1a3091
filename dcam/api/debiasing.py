"""`dcam.debias`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import pandas as pd

from dcam.api.debiased_model import DebiasedModel, load
from dcam.biases import Levels, Named
from dcam.data import imagenet
from dcam.data.arrays import open_arrays
from dcam.data.feeding import BUILT_IN
from dcam.data.labels import BY_EVIDENCE, TableRules
from dcam.data.sources import PathLike, open_data
from dcam.errors import DcamError
from dcam.feeding.scaling import named_parts
from dcam.graph.float32 import float32_layers
from dcam.io import cluster
from dcam.models.imagenet_model import backbone_named
from dcam.registries import BACKBONES
from dcam.runs.model_choice import ModelChoice
from dcam.runs.train import run_training
from dcam.runs.train_plan import plan_training


@float32_layers()
def debias(
    model: keras.Model | DebiasedModel | PathLike,
    data: Any,
    bias: Named | None = None,
    *,
    classes: Sequence[str] | None = None,
    scaling: str | None = None,
    levels: Levels = None,
    degraded: PathLike | None = None,
    boxes: PathLike | None = None,
    camera: PathLike | None = None,
    camera_labelled: PathLike | None = None,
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
    columns: Mapping[str, str | Sequence[str]] | None = None,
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
        bias: the fault to simulate: a name, your own `function(image, level)`, or a list for a mixture. By
            default `"blur"`; pairs and bundles bring their own.
        classes: your model's class names, in its order. Like the scaling, it is found if not given.
        scaling: what your model expects of RGB in 0-255: `"none"`, `"unit"` (0 to 1), `"tf"`
            (-1 to 1), `"caffe"`, `"torch"`, or a mean and deviation such as `"0.13/0.31"`.
        levels: the levels to evaluate, whose range training draws from. For a mixture, a dict by name.
        degraded: a folder of really degraded photos, under the same relative names as the clean ones.
        boxes: the objects' boxes or masks, for the scores `pointing` and `box_share`.
        camera: a folder of a camera's photos. Their faults and their look take the place of `bias`.
        camera_labelled: class folders with a few labelled photos from that camera.
        variant: by default the recipe's debiased model for all levels; for pairs, that for one.
        method: the kind of map, one of `grad_cam`'s five that use a gradient.
        cut_layer: your model's last frozen layer under the paper's recipe.
        cam_layer: the layer of your model to map. By default its last grid, unless that is too coarse.
        output: the name or number of your model's class output, if that is not clear.
        weights: a backbone's weights: `"imagenet"` (the default), `"keras"`, `"timm"`, a file or `"none"`.
        image_size: the side that photos are resized to, if the model leaves it open.
        strict: raise on an unreadable photo, rather than skip it with a warning.
        label_separator: what stands between a table's labels in one cell: a character, `"space"` or `"none"`.
        label_case: `"keep"` or `"ignore"`, for a table's labels that differ only in case.
        columns: a table's headings for `file`, `label`, `split`, `degraded` or `group`, or `"none"`.
        preset: `"smoke"`, `"quick"` or `"paper"`.
        recipe: `"deep"` adds a front end and adapters, `"full"` retrains every layer, and `"paper"` the last
            block. By default deep, or full for a bundle.
        out: a folder for the model and its report. A killed run resumes from it. By default none is kept.
        **settings: changes to the preset, named as the flags are, such as `epochs=10`; and the
            other parts of how your model is fed, such as `crop=True`.
    """
    backbone = model if isinstance(model, str) and model in BACKBONES else None
    own, rules = None if backbone else model, TableRules(label_separator, label_case, columns)
    if isinstance(data, str | os.PathLike):
        dataset = open_data(data, strict, degraded, rules, boxes)
    elif degraded or boxes or rules != BY_EVIDENCE:
        raise DcamError(
            "degraded, boxes, columns, label_separator and label_case apply only to data in files"
        )
    else:
        dataset = open_arrays(data, getattr(data, "class_names", None) or classes or _class_names(model))
        classes = None if backbone else classes
    parts = {name: settings.pop(name) for name in vars(BUILT_IN) if name in settings}
    given = named_parts({"classes": classes, "scaling": scaling, **parts})
    choice = ModelChoice(own, given, cut_layer, cam_layer, backbone, weights, image_size, method, output)
    camera, labelled, out = (Path(x).expanduser() if x else None for x in (camera, camera_labelled, out))
    named: dict = {"recipe": recipe, "variant": variant, "preset": preset, "strict": strict, "out": out}
    named |= {"bias": bias, "levels": levels, "camera": camera, "camera_labelled": labelled}
    plan = plan_training(dataset, choice, settings, **named)
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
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
