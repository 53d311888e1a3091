"""Flags that several commands take."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script
from dcam.data.labels import LabelRules
from dcam.errors import DcamError
from dcam.settings import DeepSettings
from dcam.storage import read_text

if TYPE_CHECKING:
    from dcam.api.debiased_model import DebiasedModel
    from dcam.cams.overlay import OverlayStyle
    from dcam.data.dataset import Dataset
    from dcam.runs.model_spec import ModelChoice

_CAM_LAYER = "Your model's layer to map. Default: its last grid of cells or tokens."


def strict_flag(script: Script) -> None:
    script.flag("strict", bool, False, "Stop if a photo is unreadable, rather than skip it with a warning.")


def label_flags(script: Script) -> None:
    text = "A table: what stands between the labels in a cell: a character, space, or none. Default: guessed."
    script.flag("label_separator", str, None, text)
    script.flag("label_case", str, None, "A table: keep or ignore the case of labels. Default: guessed.")


def take_label_rules(options: dict[str, Any]) -> LabelRules:
    """Removes the flags of `label_flags` from `options`."""
    return LabelRules(options.pop("label_separator", None), options.pop("label_case", None))


def take_dataset(options: dict[str, Any]) -> "Dataset":
    """Removes the flags about the photos from `options`, and opens those."""
    from dcam.data.sources import open_data

    data, strict, degraded = options.pop("data"), options.pop("strict"), options.pop("degraded", None)
    return open_data(data, strict, degraded, take_label_rules(options))


def builder_flags(script: Script) -> None:
    script.flag("out", str, None, "A new or empty folder for the dataset.", required=True)
    strict_flag(script)


def backbone_flags(script: Script, default: str) -> None:
    names = "inception_v3, vgg16, resnet50, xception, resnet50_v15, resnet18, mobilenet_v3_small, "
    names += "efficientnet_b0, vit_base or dinov2_small"
    script.flag("backbone", str, None, f"{names}. Default: {default}.")
    sources = "imagenet (the default: Keras' if they can be had, else timm's), keras, timm, a file, or none"
    script.flag("weights", str, None, f"The backbone's weights: {sources}.")
    script.flag("image_size", int, None, "The side that photos are resized to. Default: the model's own.")


def settings_flags(script: Script, *only: str, without: Sequence[str] = ()) -> None:
    for field in dataclasses.fields(DeepSettings):
        if (field.name in only or not only) and field.name not in without:
            script.flag(field.name, type(field.default), None, field.metadata["help"])


def server_flags(script: Script) -> None:
    script.flag(
        "strategy", str, None, "one (the default), mirrored (all GPUs), multi_worker (TF_CONFIG) or slurm."
    )
    script.flag("dry_run", bool, False, "Print the plan, its cache and its time, and stop.")


def model_flag(script: Script) -> None:
    text = "A model folder, the --out of `dcam train`, or imagenet:BACKBONE."
    script.flag("model", str, None, text, required=True)


def any_model_flags(script: Script) -> None:
    """For the commands that use a model as it is."""
    text = "The --out of `dcam train`, a model folder, your .keras file, or imagenet:BACKBONE."
    script.flag("model", str, None, text, required=True)
    own_model_flags(script, mapping=False, order="numbered")
    script.flag("cam_layer", str, None, _CAM_LAYER)
    script.flag("image_size", int, None, "The side to resize to, if your model takes any size.")


def take_model(options: dict[str, Any]) -> "DebiasedModel":
    """Removes the flags of `any_model_flags` from `options`, and loads the model."""
    from dcam.api.debiased_model import load

    _read_classes(options)
    names = ("classes", "scaling", "output", "cam_layer", "image_size")
    return load(options.pop("model"), **{name: options.pop(name, None) for name in names})


def style_flags(script: Script) -> None:
    script.flag("opacity", float, None, "From 0, the photo alone, to 1, the map alone. Default: 0.5.")
    script.flag("colour_map", str, None, "One of Matplotlib's, such as turbo or viridis. Default: inferno.")


def take_style(options: dict[str, Any]) -> "OverlayStyle":
    """Removes the flags of `style_flags` from `options`."""
    from dcam.cams.overlay import OverlayStyle

    return OverlayStyle(**{name: options.pop(name) for name in ("opacity", "colour_map") if name in options})


def degraded_flag(script: Script) -> None:
    script.flag("degraded", str, None, "A folder of really degraded photos, named as their clean partners.")


def data_flags(script: Script) -> None:
    script.flag(
        "data",
        str,
        None,
        "Class folders, a plain folder, a CSV, a prepared dataset, a bundle, or scenes.",
        required=True,
    )
    degraded_flag(script)
    strict_flag(script)
    label_flags(script)
    bias_flags(script)


def bias_flags(script: Script) -> None:
    names = "blur, motion_blur, defocus, pixelation, jpeg, noise, low_light, fog, colour_temperature"
    names += ", camera or day_to_night"
    script.flag("bias", str, None, f"The fault to simulate: {names}; several with commas; or all.")
    script.flag("levels", list, None, "Such as 8,16,32, or for several biases blur=16,32,fog=2. 0 is added.")


def own_model_flags(script: Script, mapping: bool = True, order: str = "sorted") -> None:
    scalings = (
        "none (0-255, the default), unit (0-1), tf (-1 to 1), caffe, torch, or MEAN/STD. bgr: may precede"
    )
    script.flag("classes", list, None, f"Your model's classes in order, or a file of them. Default: {order}.")
    script.flag("scaling", str, None, f"What your model expects: {scalings}.")
    script.flag("output", str, None, "The name or number of your model's class output, if that is not clear.")
    if mapping:
        script.flag("cam_layer", str, None, _CAM_LAYER)
        script.flag("method", str, None, "gradcam (the default), gradcam++, xgradcam, hirescam or layercam.")


def take_model_choice(options: dict[str, Any]) -> "ModelChoice":
    """Removes the flags about the model from `options`."""
    from dcam.runs.model_spec import ModelChoice

    _read_classes(options)
    return ModelChoice(
        **{field.name: options.pop(field.name, None) for field in dataclasses.fields(ModelChoice)}
    )


def _read_classes(options: dict[str, Any]) -> None:
    """A single name is that of a file of them."""
    if len(options.get("classes", ())) == 1:
        lines = read_text(Path(options["classes"][0]).expanduser()).splitlines()
        options["classes"] = [line.strip() for line in lines if line.strip()]


def parse_levels(texts: list[str] | None) -> list[float] | dict[str, list[float]] | None:
    if texts is None:
        return None
    by_name: dict[str, list[float]] = {}
    name = ""
    try:
        for text in texts:
            owner, _, number = text.rpartition("=")
            by_name.setdefault(name := owner.strip() or name, []).append(float(number))
        if "" in by_name and len(by_name) > 1:
            raise ValueError
    except ValueError:
        raise DcamError(
            f"--levels takes numbers, as in 8,16 or blur=8,16,fog=2; received {','.join(texts)}"
        ) from None
    return by_name.get("", by_name)
