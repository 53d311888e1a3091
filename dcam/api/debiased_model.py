"""A trained model, as users hold it."""

import dataclasses
import functools
import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from dcam.api.explanation import MOST_SHOWN, CaptionExplanation, Explanation
from dcam.data import vocabulary
from dcam.data.resizing import resize_on_host
from dcam.errors import DcamError
from dcam.evaluation import REGULAR
from dcam.export import formats
from dcam.export.deployable import Deployable
from dcam.models import model_folder
from dcam.models.class_numbers import class_numbers
from dcam.models.float32 import float32_layers
from dcam.models.grid import Box
from dcam.models.keras_files import load_keras
from dcam.models.model_inputs import HoldsClassifier
from dcam.models.network import Network, Weights
from dcam.progress import log
from dcam.runs.model_spec import ModelChoice, ModelSpec, is_classifier
from dcam.tasks import TASKS

_NO_BIAS = {"name": "none", "biases": []}
_BATCH_SIZE = 32


class DebiasedModel(HoldsClassifier):
    """A classifier that also gives its Grad-CAM. Get one from `dcam.load` or `dcam.debias`.

    Attributes:
        classes: the class names, in the order of the probabilities.
        biases: the names of the biases that it was trained for, in the order of a mixture's levels.
        task: `"single_label"`, `"multi_label"` or `"caption"`.
        keras_model: from `[image, one_hot_class]` to `[probabilities, cam]` and perhaps `bias_level`.
        scores: if it comes from `dcam.debias`, the rows of that run's results.csv; otherwise None.
    """

    def __init__(self, keras_model: keras.Model, card: model_folder.Card, teacher: Weights | None) -> None:
        self.keras_model = keras_model
        self.classes = list(card.classes)
        self.biases = [str(bias["name"]) for bias in card.bias_components]
        self.task = card.task
        self.scores: pd.DataFrame | None = None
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

    @functools.cached_property
    @float32_layers()
    def original(self) -> "DebiasedModel | None":
        """The model as it was before debiasing. None if it was not debiased, or was trained from a bundle."""
        if self._teacher is None or self._card.variant == REGULAR:
            return None
        with tempfile.TemporaryDirectory() as scratch:  # A copy through a file keeps the weights in order.
            self.keras_model.save(file := Path(scratch, "copy.keras"))
            network = type(self._network).of(load_keras(file))
        network.set_weights(self._teacher)
        card = dataclasses.replace(self._card, bias=_NO_BIAS, variant=REGULAR)
        return type(self)(network.assemble(with_level=False), card, None)

    @property
    def trained_levels(self) -> dict[str, list[float]]:
        """The levels that it was tested at in training, for each of `biases`."""
        return {bias["name"]: bias.get("levels", []) for bias in self._card.bias_components}

    @functools.cached_property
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
        result = Explanation(outputs["probabilities"], outputs["cam"], outputs.get("bias_level"))
        mapped = [self.classes[number] if number >= 0 else "" for number in numbers[:MOST_SHOWN]]
        return result.showing(images, self.classes, mapped, lambda: self.cam_box)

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

    def export(
        self,
        folder: str | os.PathLike[str],
        max_megapixels: float | None = None,
        *,
        format: str = "saved_model",
        weight_type: str | None = None,
        level_head: bool | None = None,
    ) -> Path:
        """Writes the model for another runtime, runs it there, and returns its path if the answers agree.

        Args:
            folder: for `saved_model`, the folder of numbered versions, which gains the next. Otherwise a new
                or empty one.
            max_megapixels: `saved_model`: larger images are refused before they are decoded. By default 50.
            format: `"saved_model"` for TF Serving; `"litert"` or `"onnx"` for a device; or `"keras"`, a plain
                classifier to use in place of your own.
            weight_type: `litert` and `onnx`: `"float32"` (the default), `"float16"` or `"int8"`.
            level_head: whether to keep the output `bias_level`. By default only `saved_model` does.
        """
        options = {"max_megapixels": max_megapixels, "weight_type": weight_type, "level_head": level_head}
        given = {name: value for name, value in options.items() if value is not None}
        with float32_layers():
            model = Deployable(self._network, self._card, self.keras_model)
            return formats.export(model, format, Path(folder).expanduser(), given)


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
        result = CaptionExplanation(*common, said, [text.split() for text in mapped], outputs["word_cams"])
        return result.showing(images, self.classes, mapped, lambda: self.cam_box)


def _count(images: Any) -> int:
    if not hasattr(images, "__len__") or isinstance(images, str):
        raise DcamError(f"images must be an array or a list of arrays; received {type(images).__name__}")
    return len(images)


@float32_layers()
def load(
    path: str | os.PathLike[str] | keras.Model,
    *,
    classes: Sequence[str] | None = None,
    scaling: str | None = None,
    cam_layer: str | None = None,
    output: str | int | None = None,
    image_size: int | None = None,
) -> DebiasedModel:
    """Loads a model folder, or the model of a folder that `dcam train` wrote. No code in it is run.

    `"imagenet:BACKBONE"` gives that backbone as it was published, with ImageNet's 1,000 classes. A plain
    Keras classifier, or its file, gives that classifier with its map. The keywords are as in `debias`.
    """
    options: dict[str, Any] = {"classes": classes, "scaling": scaling, "cam_layer": cam_layer}
    options |= {"output": output, "image_size": image_size}
    if isinstance(path, keras.Model) or is_classifier(os.fspath(path)):
        return _plain(ModelChoice(path, **options).spec_without_data())
    folder = model_folder.locate(Path(path).expanduser())
    if given := [name for name, value in options.items() if value is not None]:
        raise DcamError(
            f"{given[0]} applies only to a plain Keras model, and {path} is one that dcam trained"
        )
    model, card, teacher = model_folder.read(folder)
    return (_Captioner if card.task == "caption" else DebiasedModel)(model, card, teacher)


def _plain(spec: ModelSpec) -> DebiasedModel:
    log.info("Model     %s (weights: %s)", spec.backbone, spec.weights_text)
    provenance = {
        "weights": spec.weights_name,
        "weights_source": spec.weights_source,
        "preset": "none",
        "settings": {"backbone": spec.backbone, "data_fingerprint": None},
    }
    facts = (spec.task.name, spec.classes, _NO_BIAS, REGULAR, spec.method)
    card = model_folder.Card(*facts, [], provenance, spec.interface)
    return DebiasedModel(spec.network.assemble(with_level=False), card, None)
