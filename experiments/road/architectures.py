"""The experiment's classifiers, up to their pooling. Each takes a batch of square images."""

from collections.abc import Callable
from typing import Any

from keras import layers

from dcam.registries import BACKBONES


def _normalised(x: Any) -> Any:
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def _small(x: Any) -> Any:
    for filters, kernel in ((24, 4), (48, 3), (96, 3)):
        x = _normalised(layers.Conv2D(filters, kernel, 2, "same", use_bias=False)(x))
    return x


def _medium(x: Any) -> Any:
    for filters, pools in ((24, True), (48, True), (48, False), (96, True), (96, False)):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
        # The pooling comes first, which leaves the batch norm a quarter of the work.
        x = _normalised(layers.MaxPooling2D()(x) if pools else x)
    return x


def _resnet18(x: Any) -> Any:
    return BACKBONES["resnet18"].build(x.shape[1], False)(x)


ARCHITECTURES: dict[str, Callable[[Any], Any]] = {"resnet18": _resnet18, "medium": _medium, "small": _small}
