"""A trained model, as users hold it."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.data import imagenet, vocabulary
from dcam.data.resizing import resize_on_host
from dcam.errors import DcamError
from dcam.export import saved_model
from dcam.models import model_folder
from dcam.models.backbones import Backbone
from dcam.models.class_numbers import class_numbers
from dcam.models.float32 import float32_layers
from dcam.models.grid import Box
from dcam.models.imagenet_model import backbone_named, imagenet_network
from dcam.models.model_inputs import HoldsClassifier
from dcam.models.network import Network, Weights
from dcam.progress import log
from dcam.tasks import TASKS

_BATCH_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What a model says of N images."""

    probabilities: np.ndarray
    """(N, classes) float32."""
    cams: np.ndarray
    """(N, h, w) float32 in [0, 1]. Each covers the part of its image that the model's `cam_box` gives."""
    bias_levels: np.ndarray | None
    """(N,) float32 in the bias's own units; (N, biases) for a mixture; None if the model predicts none."""


@dataclasses.dataclass(frozen=True)
class CaptionExplanation(Explanation):
    """What a captioner says of N images. `probabilities` is (N, steps): of each word, the end, then 0."""

    captions: list[str]
    words: list[list[str]]
    """The words of the caption that is mapped."""
    word_cams: np.ndarray
    """(N, steps, h, w): a map for each of those words, then zeros."""


class DebiasedModel(HoldsClassifier):
    """A classifier that also gives its Grad-CAM. Get one from `dcam.load` or `dcam.debias`.

    Attributes:
        classes: the class names, in the order of the probabilities.
        biases: the names of the biases that it was trained for, in the order of a mixture's levels.
        task: `"single_label"`, `"multi_label"` or `"caption"`.
        keras_model: from `[image, one_hot_class]` to `[probabilities, cam]` and perhaps `bias_level`.
    """

    def __init__(self, keras_model: keras.Model, card: model_folder.Card, teacher: Weights | None) -> None:
        self.keras_model = keras_model
        self.classes = list(card.classes)
        self.biases = [str(bias["name"]) for bias in card.bias_components]
        self.task = card.task
        self._card, self._teacher = card, teacher
        self._size: tuple[int, int] = keras_model.inputs[0].shape[1:3]
        self._run = tf.function(
            lambda images, queries: keras_model([images, queries]),
            input_signature=[tf.TensorSpec(spec.shape, spec.dtype) for spec in keras_model.inputs],
            autograph=False,
        )

    @functools.cached_property
    def _network(self) -> Network:
        return TASKS[self.task].network_type.of(self.keras_model)

    @functools.cached_property
    @float32_layers()
    def classifier(self) -> keras.Model:
        """A plain Keras classifier that shares these layers: from RGB in 0-255 to the probabilities."""
        return self._network.classifier()

    @property
    @float32_layers()
    def cam_box(self) -> Box:
        """The top, left, bottom and right edge of every map, as shares of the image's height and width.

        It is (0, 0, 1, 1) unless the model crops, or convolves without padding.
        """
        return self._network.cam_box

    @property
    def mapped_part(self) -> str:
        return self._network.mapped_part

    def resized(self, images: Any) -> np.ndarray:
        """Images of any sizes, as one float32 batch at the model's size."""
        return self._pixels(images, 0) if _count(images) else np.empty((0, *self._size, 3), np.float32)

    def explain(self, images: Any, classes: Any = None) -> Explanation:
        """Classifies images and maps the evidence for a class.

        Args:
            images: RGB on the scale 0-255: an (N, H, W, 3) array, or a list of (H, W, 3) arrays of any sizes.
            classes: the class to explain, by name or number: one for all images, or one for each. By
                default, each image's predicted class.
        """
        numbers = class_numbers(classes, _count(images), len(self.classes), self.classes)
        outputs = self._outputs(images, np.float32(numbers[:, None] == np.arange(len(self.classes))))
        return Explanation(outputs["probabilities"], outputs["cam"], outputs.get("bias_level"))

    def _outputs(self, images: Any, queries: Any) -> dict[str, np.ndarray]:
        specs = dict(zip(self.keras_model.output_names, self.keras_model.outputs, strict=True))
        outputs = {name: np.empty((len(images), *spec.shape[1:]), spec.dtype) for name, spec in specs.items()}
        for start in range(0, len(images), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            results = self._run(self._pixels(images[rows], start), queries[rows])
            for output, result in zip(outputs.values(), results, strict=True):
                output[rows] = result
        return outputs

    def _pixels(self, images: Iterable[Any], start: int) -> np.ndarray:
        batch = []
        for number, image in enumerate(map(np.asarray, images), start):
            if image.ndim != 3 or image.shape[2] != 3 or not image.size or image.dtype.kind not in "uif":
                raise DcamError(
                    f"images must be a batch of (H, W, 3) RGB arrays; image {number} is {image.dtype} "
                    f"with shape {image.shape} (for one image, pass [image])"
                )
            # Some leeway, for the overshoot of a resize. The comparison also refuses NaN.
            if image.dtype != np.uint8 and not (image.min() > -64 and image.max() < 320):
                raise DcamError(
                    f"images must be on the scale 0-255; image {number} has {image.min()} to {image.max()}"
                )
            if image.dtype.kind == "f" and 0 < image.max() <= 1:
                warnings.warn(
                    "an image has no value above 1, but explain takes the scale 0-255", stacklevel=4
                )
            batch.append(resize_on_host(image, self._size))
        return np.stack(batch)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model folder that `dcam.load` and `--model` take. It must be new or empty."""
        model_folder.save(Path(folder).expanduser(), self.keras_model, self._card, self._teacher)

    def export(self, folder: str | os.PathLike[str], max_megapixels: float = 50.0) -> Path:
        """Writes the next numbered SavedModel version under `folder`, for TF Serving. Returns its path."""
        base = Path(folder).expanduser()
        return saved_model.export(
            self.keras_model, self.classes, self.biases, self.cam_box, base, max_megapixels
        )


class _Captioner(DebiasedModel):
    def explain(self, images: Any, classes: Any = None) -> CaptionExplanation:
        """Captions images, and maps the evidence for a caption and for each of its words.

        Args:
            images: as for a classifier.
            classes: the caption to explain: one for all images, or one for each. By default, the model's own.
        """
        count, steps = _count(images), self.keras_model.inputs[1].shape[1]
        given = np.full((count, steps), -1, np.int32)
        if classes is not None:
            texts = [classes] * count if isinstance(classes, str) else np.ravel(np.array(classes, object))
            if len(texts) != count or not all(isinstance(t, str) and vocabulary.words_of(t) for t in texts):
                raise DcamError(f"classes must be one caption, or one for each of {count} images")
            given = vocabulary.encode([" ".join(text.split()) for text in texts], self.classes, steps)[:, 0]
        outputs = self._outputs(images, given)
        said, mapped = (
            [vocabulary.decode(row, self.classes) for row in rows]
            for rows in (outputs["words"], outputs["words"] if classes is None else given)
        )
        common = (outputs["probabilities"], outputs["cam"], outputs.get("bias_level"))
        return CaptionExplanation(*common, said, [text.split() for text in mapped], outputs["word_cams"])


def _count(images: Any) -> int:
    if not hasattr(images, "__len__") or isinstance(images, str):
        raise DcamError(f"images must be an array or a list of arrays; received {type(images).__name__}")
    return len(images)


@float32_layers()
def load(path: str | os.PathLike[str]) -> DebiasedModel:
    """Loads a model folder, or the model of a folder that `dcam train` wrote. No code in it is run.

    `"imagenet:BACKBONE"` gives that backbone as it was published, with ImageNet's 1,000 classes.
    """
    if backbone := backbone_named(path):
        return _published(backbone)
    model, card, teacher = model_folder.read(model_folder.locate(Path(path).expanduser()))
    return (_Captioner if card.task == "caption" else DebiasedModel)(model, card, teacher)


def _published(backbone: Backbone) -> DebiasedModel:
    weights = backbone.starting_weights("imagenet", with_head=True)
    log.info("Model     %s (weights: %s, %s)", backbone.name, weights.source.origin, weights.source.licence)
    provenance = {
        "weights": "imagenet",
        "weights_source": weights.source_facts,
        "preset": "none",
        "settings": {"backbone": backbone.name, "data_fingerprint": None},
    }
    no_bias = {"name": "none", "biases": []}
    card = model_folder.Card(
        "single_label", list(imagenet.NAMES.values()), no_bias, "regular", "gradcam", [], provenance
    )
    return DebiasedModel(imagenet_network(backbone, weights).assemble(with_level=False), card, None)
