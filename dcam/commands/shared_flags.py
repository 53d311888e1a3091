"""Flags that several commands take."""

import dataclasses

from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.training.settings import Settings


def strict_flag(script: Script) -> None:
    script.flag("strict", bool, False, "Stop if a photo is unreadable, rather than skip it with a warning.")


def builder_flags(script: Script) -> None:
    script.flag("out", str, None, "A new or empty folder for the dataset.", required=True)
    strict_flag(script)


def backbone_flags(script: Script, default: str) -> None:
    names = "inception_v3, vgg16, resnet50, xception, resnet50_v15 or resnet18"
    script.flag("backbone", str, None, f"{names}. Default: {default}.")
    script.flag("weights", str, None, "The backbone's weights: imagenet (the default), a file, or none.")
    script.flag("image_size", int, None, "The side that photos are resized to. Default: the model's own.")


def settings_flags(script: Script, *only: str, without: str = "") -> None:
    if not only:
        script.flag("recipe", str, None, "What is retrained, and how: paper (the last block and the heads).")
    for field in dataclasses.fields(Settings):
        if (field.name in only or not only) and field.name != without:
            script.flag(field.name, type(field.default), None, field.metadata["help"])


def model_flag(script: Script) -> None:
    script.flag("model", str, None, "A model folder, or the --out of `dcam train`.", required=True)


def degraded_flag(script: Script) -> None:
    script.flag("degraded", str, None, "A folder of really degraded photos, named as their clean partners.")


def data_flags(script: Script) -> None:
    script.flag(
        "data", str, None, "Class folders, a CSV, a prepared dataset, a bundle, or scenes.", required=True
    )
    degraded_flag(script)
    strict_flag(script)
    script.flag("bias", str, None, "The fault to simulate: blur.")
    script.flag("levels", list, None, "Its levels, such as 8,16,24,32. Level 0 is always added.")


def numbers(name: str, texts: list[str] | None) -> list[float] | None:
    try:
        return None if texts is None else [float(text) for text in texts]
    except ValueError:
        raise DcamError(
            f"--{name} takes numbers separated by commas; received {','.join(texts or [])}"
        ) from None
