"""Sources of ImageNet weights. An architecture may have several, each trained on its own kind of input."""

import abc
import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import safetensors

from dcam.errors import DcamError, UnreachableError
from dcam.graph.graph import Step
from dcam.io.download import download, download_from_hub

KERAS_WEIGHTS_URL = "https://storage.googleapis.com/tensorflow/keras-applications"

# A pinned commit makes runs repeatable, and lets a cached file load without a connection.
_REVISIONS = {
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/mobilenetv3_small_100.lamb_in1k": "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}

Tensors = Callable[[str], np.ndarray]
"""Reads the tensor of a given name from a weights file."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(abc.ABC):
    """One publisher's weights for one architecture."""

    name: ClassVar[str]
    """What `--weights` calls it."""
    suffix: ClassVar[str]
    """The ending by which a user's own file in this format is known."""
    origin: str
    """Where the publisher keeps the weights. Runs and reports name them by this."""
    scaling: str
    size: int
    licence: str
    has_head: bool = True
    """Whether the weights include a classifier of ImageNet's 1,000 classes."""
    own_step: Callable[[Step], Step] | None = None
    """Replaces a step of the Keras architecture, where the publisher's computes otherwise."""

    def facts(self) -> dict[str, Any]:
        """What run.json and a saved model record of it."""
        return {key: getattr(self, key) for key in ("name", "origin", "scaling", "size", "licence")}

    @abc.abstractmethod
    def fetch(self, with_head: bool) -> Path:
        """The cached file, which is downloaded if need be."""

    @abc.abstractmethod
    def load(self, model: keras.Model, file: Path) -> None:
        """Sets the weights of the architecture, with or without its 1,000-class head."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KerasSource(Source):
    """Shares its files with `keras.applications`, whose own download has no time limit."""

    name, suffix = "keras", ".h5"
    md5: str
    md5_with_head: str

    def fetch(self, with_head: bool) -> Path:
        path = self.origin.removeprefix("keras-applications/")
        path += f"_weights_tf_dim_ordering_tf_kernels{'' if with_head else '_notop'}.h5"
        home = Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras").expanduser()
        checksum = f"md5:{self.md5_with_head if with_head else self.md5}"
        return download(f"{KERAS_WEIGHTS_URL}/{path}", checksum, home / "models" / Path(path).name)

    def load(self, model: keras.Model, file: Path) -> None:
        model.load_weights(file)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TimmSource(Source):
    """PyTorch weights on Hugging Face. `origin` is their repository."""

    name, suffix = "timm", ".safetensors"
    convert: Callable[[keras.Model, Tensors], None]
    """Copies the tensors into the Keras layers."""

    def fetch(self, with_head: bool) -> Path:
        try:
            return download_from_hub(self.origin, _REVISIONS.get(self.origin, "main"), "model.safetensors")
        except UnreachableError as error:
            advice = "" if with_head else ", or download it and pass its path as --weights"
            raise UnreachableError(f"{error}; try again{advice}") from error

    def load(self, model: keras.Model, file: Path) -> None:
        with safetensors.safe_open(file, "numpy") as stored:
            unread = set(stored.keys())

            def tensor(name: str) -> np.ndarray:
                if name not in unread:
                    raise DcamError(f"it has no tensor {name!r}, which {self.origin} has")
                unread.remove(name)
                return stored.get_tensor(name)

            self.convert(model, tensor)
        # A deeper network of the same family holds every tensor of a shallower one.
        if extra := sorted(name for name in unread if not _may_go_unused(name)):
            raise DcamError(f"it has a tensor {extra[0]!r}, which {self.origin} has not")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TransformersSource(TimmSource):
    """Weights on Hugging Face whose tensors are named as the transformers library names them."""

    name = "transformers"


def _may_go_unused(tensor: str) -> bool:
    """The classifier's tensors, and those that only the publisher's training used."""
    heads = ("fc.", "head.", "pre_logits.", "AuxLogits.", "classifier.", "conv_head.")
    return tensor.startswith(heads) or tensor.endswith((".num_batches_tracked", ".mask_token"))


def keras_kernel(weight: np.ndarray) -> np.ndarray:
    """A PyTorch convolution's or dense layer's weight, with its axes in Keras' order."""
    return weight.transpose(*range(2, weight.ndim), 1, 0)


def copy_dense_layers(model: keras.Model, tensor: Tensors, names: Iterable[str]) -> None:
    """Sets the head's layers, if the model has them. timm may store one as a convolution of the whole map."""
    dense = (layer for layer in model.layers if isinstance(layer, keras.layers.Dense))
    for layer, name in zip(dense, names, strict=False):
        kernel = keras_kernel(tensor(f"{name}.weight")).reshape(-1, layer.units)
        layer.set_weights([kernel, tensor(f"{name}.bias")])
