"""The built-in backbones, and where their ImageNet weights come from."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import keras

from dcam.download import download
from dcam.errors import DcamError, UnreachableError, brief, check_choice
from dcam.layers import InputScaling
from dcam.models import timm_resnet
from dcam.models.graph import Graph

KERAS_WEIGHTS_URL = "https://storage.googleapis.com/tensorflow/keras-applications"
MAX_IMAGE_SIZE = 1024


@dataclasses.dataclass(frozen=True)
class Backbone:
    build: Callable[[int, Path | None], keras.Model]
    """From an image size and a weights file to the convolutional part."""
    fetch: Callable[[], Path]
    """Returns the file of ImageNet weights."""
    size: int
    scaling: str
    last_frozen: str
    """The trunk ends with this layer or, where a skip connection passes it, with the merge that follows."""
    cam_layer: str

    def trunk_and_tail(
        self, weights: Path | None, size: int | None = None
    ) -> tuple[keras.Model, keras.Model]:
        size = size or self.size
        if not 32 <= size <= MAX_IMAGE_SIZE:
            raise DcamError(f"image_size must be from 32 to {MAX_IMAGE_SIZE}; received {size}")
        if weights is None:
            keras.utils.set_random_seed(0)  # A resumed run must find the same random weights.
        try:
            body = self.build(size, weights)
        except Exception as error:  # h5py, safetensors and Keras each refuse a wrong file in their own way.
            subject = f"{weights}: cannot be loaded into this backbone" if weights else f"image_size {size}"
            raise DcamError(f"{subject}: {brief(error)}") from error
        images = keras.Input((size, size, 3))
        graph = Graph.of(keras.Model(images, body(InputScaling(self.scaling)(images))))
        graph = graph.up_to(graph.named(self.cam_layer)[0])
        if not graph.output.is_spatial:
            raise DcamError(f"image_size {size} leaves this backbone a map of one cell; use a larger one")
        frozen = set(graph.up_to(graph.named(self.last_frozen)[0]).values()[:-1])
        cut = next(value for value in graph.separators()[1:] if value not in frozen)
        return graph.up_to(cut).to_model("trunk"), graph.after(cut).to_model("tail")


def _application(constructor: Callable[..., keras.Model], size: int, weights: Path | None) -> keras.Model:
    return constructor(include_top=False, weights=weights and str(weights), input_shape=(size, size, 3))


def _fetch_keras(folder: str, name: str, md5: str) -> Path:
    """Shares its files with `keras.applications`, whose own download has no time limit."""
    file = f"{name}_weights_tf_dim_ordering_tf_kernels_notop.h5"
    home = Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras")
    return download(f"{KERAS_WEIGHTS_URL}/{folder}/{file}", f"md5:{md5}", home / "models" / file)


def _fetch_timm(repository: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except (huggingface_hub.errors.LocalEntryNotFoundError, huggingface_hub.errors.HfHubHTTPError) as error:
        raise UnreachableError(
            f"cannot reach https://huggingface.co/{repository}; download model.safetensors from there and "
            "pass its path as --weights"
        ) from error


BACKBONES = {
    "inception_v3": Backbone(
        functools.partial(_application, keras.applications.InceptionV3),
        functools.partial(_fetch_keras, "inception_v3", "inception_v3", "bcbd6486424b2319ff4ef7d526e38f63"),
        299,
        "tf",
        "mixed8",
        "mixed10",
    ),
    "vgg16": Backbone(
        functools.partial(_application, keras.applications.VGG16),
        functools.partial(_fetch_keras, "vgg16", "vgg16", "6d6bbae143d832006294945121d1f1fc"),
        224,
        "caffe",
        "block5_conv1",
        "block5_conv3",
    ),
    "resnet50": Backbone(
        functools.partial(_application, keras.applications.ResNet50),
        functools.partial(_fetch_keras, "resnet", "resnet50", "4d473c1dd8becc155b73f8504c6f6626"),
        224,
        "caffe",
        "conv5_block2_out",
        "conv5_block3_out",
    ),
    "xception": Backbone(
        functools.partial(_application, keras.applications.Xception),
        functools.partial(_fetch_keras, "xception", "xception", "b0042744bf5b25fce3cb969f33bebb97"),
        299,
        "tf",
        "block12_sepconv3_bn",
        "block14_sepconv2_act",
    ),
    "resnet50_v15": Backbone(
        functools.partial(timm_resnet.build, 50),
        functools.partial(_fetch_timm, "timm/resnet50.a1_in1k"),
        224,
        "torch",
        "layer4.1.out",
        "layer4.2.out",
    ),
    "resnet18": Backbone(
        functools.partial(timm_resnet.build, 18),
        functools.partial(_fetch_timm, "timm/resnet18.a1_in1k"),
        224,
        "torch",
        "layer4.0.out",
        "layer4.1.out",
    ),
}


def weights_file(backbone: str, weights: str) -> Path | None:
    """The file that `--weights` (`imagenet`, a path or `none`) means for this backbone."""
    check_choice("backbone", backbone, BACKBONES)
    if weights.lower() == "none":
        return None
    if weights.lower() == "imagenet":
        return BACKBONES[backbone].fetch()
    path = Path(weights).expanduser()
    if not path.is_file():
        raise DcamError(f"--weights={weights}: no such file; give a file, 'imagenet' or 'none'")
    return path
