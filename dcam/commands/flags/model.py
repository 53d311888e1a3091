"""Flags that name a model, and say how it is fed and mapped."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script, one_of
from dcam.data.labels import read_class_list
from dcam.errors import DcamError
from dcam.registries import BACKBONES, GRADIENT_CAMS

if TYPE_CHECKING:
    from dcam.api.debiased_model import DebiasedModel
    from dcam.runs.model_choice import ModelChoice
    from dcam.runs.model_spec import StoredModel


MAPPING = {
    "cam_layer": "Your model's layer to map. Default: its last grid, unless too coarse; last insists on it.",
    "method": f"{one_of(GRADIENT_CAMS)}. Default: gradcam, unless it would show nothing.",
}


_FEEDING = {
    "classes": (list, "Your model's classes in its order, or a file of them."),
    "scaling": (
        str,
        "What it takes: none (0 to 255), unit (0 to 1), tf (-1 to 1), caffe, torch or MEAN/STD.",
    ),
    "channel_order": (str, "rgb, or bgr as OpenCV reads photos."),
    "invert": (bool, "It takes a photo's negative."),
    "crop": (bool, "It takes a photo's centre, and not all of it squashed."),
    "interpolation": (str, "How photos are resized: nearest, bilinear, bicubic, lanczos or area."),
    "antialias": (bool, "Whether that resize smooths. Pillow's does; Keras' and OpenCV's do not."),
    "transparency": (str, "Transparent pixels become white, black or contrast; or ignore their alpha."),
    "value_range": (str, "LOW,HIGH: the samples of 16-bit photos that become 0 and 255."),
}


def backbone_flags(script: Script, default: str) -> None:
    script.flag("backbone", str, f"{one_of(BACKBONES)}. Default: {default}.")
    sources = "imagenet (the default: Keras' if they can be had, else timm's), keras, timm, a file, or none"
    script.flag("weights", str, f"The backbone's weights: {sources}.")
    script.flag("image_size", int, "The side that photos are resized to. Default: the model's own.")


def any_model_flags(script: Script, mapping: Collection[str] = ("cam_layer",)) -> None:
    """For the commands that use a model as it is."""
    text = "The --out of `dcam train`, a model folder, your .keras file, or imagenet:BACKBONE."
    script.flag("model", str, text, required=True)
    own_model_flags(script, mapping)
    script.flag("image_size", int, "The side to resize to, if your model takes any size.")


def take_model(options: dict[str, Any], photos: Sequence[Path] = ()) -> "DebiasedModel":
    """Removes the flags of `any_model_flags` from `options`, and loads the model to use on `photos`."""
    from dcam.api.debiased_model import load

    _read_classes(options)
    names = (*_FEEDING, "output", "cam_layer", "image_size", "method")
    return load(options.pop("model"), photos=photos, **{name: options.pop(name, None) for name in names})


def feeding_flags(script: Script, *only: str) -> None:
    for name in only or _FEEDING:
        script.flag(name, _FEEDING[name][0], f"{_FEEDING[name][1]} Default: found.")


def own_model_flags(script: Script, mapping: Collection[str] = MAPPING) -> None:
    feeding_flags(script)
    script.flag("output", str, "The name or number of your model's class output, if that is not clear.")
    for name in mapping:
        script.flag(name, str, MAPPING[name])


def take_model_choice(options: dict[str, Any]) -> "ModelChoice":
    """Removes the flags about the model from `options`."""
    from dcam.runs.model_choice import ModelChoice

    names = (field.name for field in dataclasses.fields(ModelChoice) if "feeding" not in field.name)
    return ModelChoice(feeding=take_feeding(options), **{name: options.pop(name, None) for name in names})


def take_stored(options: dict[str, Any], allowed: Collection[str] = ()) -> "StoredModel":
    """Removes the flags about a model that dcam trained from `options`. Only `allowed` may be left."""
    from dcam.models.model_folder import locate
    from dcam.runs.model_spec import stored_model

    folder, framing = Path(options.pop("model")).expanduser(), take_feeding(options)
    if strays := options.keys() - set(allowed):
        raise DcamError(f"--{min(strays)} applies only when --model is a .keras file")
    return stored_model(locate(folder), framing)


def take_feeding(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags of a `Feeding` from `options`."""
    from dcam.feeding.scaling import named_parts

    _read_classes(options)
    return named_parts({name: options.pop(name, None) for name in _FEEDING})


def _read_classes(options: dict[str, Any]) -> None:
    """A single name is that of a file of them."""
    if len(options.get("classes", ())) == 1:
        options["classes"] = read_class_list(Path(options["classes"][0]).expanduser())
