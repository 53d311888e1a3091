"""Flags that several commands take."""

import dataclasses

from dcam.commands.script import Script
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


def settings_flags(script: Script, *only: str) -> None:
    for field in dataclasses.fields(Settings):
        if field.name in only or not only:
            script.flag(field.name, type(field.default), None, field.metadata["help"])
