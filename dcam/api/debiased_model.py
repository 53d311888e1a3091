"""A trained model, as users hold it."""

import dataclasses
import functools
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from dcam.api.explanation import MOST_SHOWN, CaptionExplanation, Explanation, ValueExplanation
from dcam.data import vocabulary
from dcam.data.feeding import BUILT_IN, Box
from dcam.data.images import read_samples, warn_of_frames, wide_extent
from dcam.data.named_photos import photo_files, spread
from dcam.data.photo_arrays import checked_photo
from dcam.data.photo_sample import PhotoSample
from dcam.errors import DcamError, check_choice
from dcam.evaluation import REGULAR
from dcam.export import formats
from dcam.export.deployable import Deployable
from dcam.export.verification import MOST_VERIFIED
from dcam.feeding.scaling import named_parts
from dcam.feeding.search import GIVEN, announce
from dcam.graph.class_numbers import class_numbers
from dcam.graph.float32 import float32_layers
from dcam.graph.keras_files import load_keras
from dcam.graph.model_inputs import HoldsClassifier
from dcam.io.devices import true_float32
from dcam.io.progress import log
from dcam.models import model_folder
from dcam.models.interface import OWN_WEIGHTS
from dcam.models.network import Network, Weights
from dcam.models.trust import with_trust
from dcam.report.contact_sheet import thumbnail
from dcam.runs.model_choice import ModelChoice, is_classifier
from dcam.runs.model_spec import ModelSpec, reframed
from dcam.tasks import TASKS

_NO_BIAS = {"name": "none", "biases": []}
_BATCH_SIZE = 32


class DebiasedModel(HoldsClassifier):
    """A classifier that also gives its Grad-CAM. Get one from `dcam.load` or `dcam.debias`.

    Attributes:
        classes: the class names, in the order of the probabilities.
        biases: the names of the biases that it was trained for, in the order of a mixture's levels.
        task: `"single_label"`, `"multi_label"`, `"caption"` or `"regression"`.
        feeding: how photos are fed to it, with a field for each of the keywords that `load` takes for that.
        keras_model: from `[image, one_hot_class]` to `[probabilities, cam]` and perhaps `bias_level`.
        scores: if it comes from `dcam.debias`, the rows of that run's results.csv; otherwise None.
    """

    def __init__(self, keras_model: keras.Model, card: model_folder.Card, teacher: Weights | None) -> None:
        self.keras_model = keras_model
        self.classes = list(card.classes)
        self.biases = [str(bias["name"]) for bias in card.bias_components]
        self.task = card.task
        self.scores: pd.DataFrame | None = None
        self.card, self.feeding, self._teacher = card, card.feeding, teacher
        self._size: tuple[int, int] = keras_model.inputs[0].shape[1:3]
        self._network_type = TASKS[card.task].network_type
        self._trusted = trusted = with_trust(keras_model, card.trust)
        self._run = tf.function(
            lambda images, queries: trusted([images, queries]),
            input_signature=[tf.TensorSpec(spec.shape, spec.dtype) for spec in keras_model.inputs],
            autograph=False,
        )

    @functools.cached_property
    def _network(self) -> Network:
        return self._network_type.of(self.keras_model)

    @functools.cached_property
    @float32_layers()
    def classifier(self) -> keras.Model:
        """A plain Keras classifier that shares these layers: from RGB in 0-255 to the probabilities."""
        return self._network.classifier()

    @functools.cached_property
    @float32_layers()
    def original(self) -> "DebiasedModel | None":
        """The model as it was before debiasing. None if it was not debiased, or was trained from a bundle."""
        if self._teacher is None or self.card.variant == REGULAR:
            return None
        with tempfile.TemporaryDirectory() as scratch:  # A copy through a file keeps the weights in order.
            self.keras_model.save(file := Path(scratch, "copy.keras"))
            network = type(self._network).of(load_keras(file))
        network.set_weights(self._teacher)
        card = dataclasses.replace(self.card, bias=_NO_BIAS, variant=REGULAR, trust=None)
        return type(self)(network.assemble(with_level=False), card, None)

    @property
    def trained_levels(self) -> dict[str, list[float]]:
        """The levels that it was tested at in training, for each of `biases`."""
        return {bias["name"]: bias.get("levels", []) for bias in self.card.bias_components}

    @functools.cached_property
    @float32_layers()
    def cam_box(self) -> Box:
        """The top, left, bottom and right edge of every map, as shares of the model's input.

        It is (0, 0, 1, 1) unless the model's layers crop, or convolve without padding.
        """
        return self._network.cam_box

    def cam_box_in(self, image: Any) -> Box:
        """The same as shares of an image. It differs from `cam_box` only if photos are cropped."""
        return self.feeding.box_in_photo(self.cam_box, np.shape(image)[:2], self._size)

    @property
    def mapped_part(self) -> str:
        return self._network.mapped_part

    def resized(self, images: Any) -> np.ndarray:
        """Images of any sizes, as one float32 batch at the model's size."""
        pixels = [self.feeding.pixels(photo, self._size) for photo in self._photos(images)]
        return np.array(pixels, np.float32).reshape(-1, *self._size, 3)

    def explain(self, images: Any, classes: Any = None) -> Explanation:
        """Classifies images and maps the evidence for a class.

        Args:
            images: a list of photos' paths, or of RGB or RGBA arrays of any sizes on the scale 0-255, or one
                (N, H, W, 3) array.
            classes: the class to explain, by name or number: one for all images, or one for each. By
                default, each image's predicted class.
        """
        numbers = class_numbers(classes, _count(images), len(self.classes), self.classes)
        outputs, first = self._outputs(images, np.float32(numbers[:, None] == np.arange(len(self.classes))))
        result = (ValueExplanation if self.task == "regression" else Explanation)(
            outputs[self._network_type.answers],
            outputs["cam"],
            outputs.get("bias_level"),
            trust=outputs.get("trust"),
        )
        mapped = [self.classes[number] if number >= 0 else "" for number in numbers[:MOST_SHOWN]]
        return result.showing(first, self.classes, mapped, lambda: self.cam_box)

    def _photos(self, images: Any) -> Iterator[np.ndarray]:
        """Each as opaque RGB. Files are read one at a time, since they may be large."""
        _count(images)
        files = [Path(each).expanduser() for each in images if isinstance(each, str | os.PathLike)]
        feeding = self.feeding.ranged(wide_extent(files))
        warn_of_frames(files)
        for number, image in enumerate(images):
            is_file = isinstance(image, str | os.PathLike)
            yield feeding.rgb(
                read_samples(Path(image).expanduser()) if is_file else checked_photo(image, f"image {number}")
            )

    @true_float32()
    def _outputs(self, images: Any, queries: Any) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
        """The outputs by name, and what the model sees of the images that a notebook shows."""
        specs = dict(zip(self._trusted.output_names, self._trusted.outputs, strict=True))
        outputs = {name: np.empty((len(images), *spec.shape[1:]), spec.dtype) for name, spec in specs.items()}
        photos, first = self._photos(images), list[np.ndarray]()
        for start in range(0, len(images), _BATCH_SIZE):
            rows, batch = slice(start, start + _BATCH_SIZE), []
            for photo in itertools.islice(photos, _BATCH_SIZE):
                batch.append(self.feeding.pixels(photo, self._size))
                if len(first) < MOST_SHOWN:
                    first.append(thumbnail(self.feeding.seen(photo, self._size)))
            for output, result in zip(
                outputs.values(), self._run(np.stack(batch), queries[rows]), strict=True
            ):
                output[rows] = result
        return outputs, first

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model folder that `dcam.load` and `--model` take. It must be new or empty."""
        model_folder.save(Path(folder).expanduser(), self.keras_model, self.card, self._teacher)

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        max_megapixels: float | None = None,
        format: str = "saved_model",
        weight_type: str | None = None,
        level_head: bool | None = None,
        verify: str | os.PathLike[str] | None = None,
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
            verify: a folder of photos on which the answers must agree too, beside the built-in pictures.
        """
        options = {"max_megapixels": max_megapixels, "weight_type": weight_type, "level_head": level_head}
        given = {name: value for name, value in options.items() if value is not None}
        with float32_layers():
            photos = spread(photo_files([Path(verify).expanduser()]), MOST_VERIFIED) if verify else []
            model = Deployable(self._network, self.card, self._trusted, photos)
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
        outputs, first = self._outputs(images, given)
        said, mapped = (
            [vocabulary.decode(row, self.classes) for row in rows]
            for rows in (outputs["words"], outputs["words"] if classes is None else given)
        )
        common = (outputs["probabilities"], outputs["cam"], outputs.get("bias_level"))
        result = CaptionExplanation(
            *common, said, [text.split() for text in mapped], outputs["word_cams"], trust=outputs.get("trust")
        )
        return result.showing(first, self.classes, mapped, lambda: self.cam_box)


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
    photos: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    cam_layer: str | None = None,
    method: str | None = None,
    output: str | int | None = None,
    image_size: int | None = None,
    **feeding: Any,
) -> DebiasedModel:
    """Loads a model folder, or the model of a folder that `dcam train` wrote. No code in it is run.

    `"imagenet:BACKBONE"` gives that backbone as it was published, with ImageNet's 1,000 classes. A plain
    Keras classifier, or its file, gives that classifier with its map. `photos` are files or folders, best
    class folders, that help to find how it is fed. The other keywords are as in `debias`.
    """
    for name in feeding:
        check_choice("keyword", name, vars(BUILT_IN))
    parts = {"classes": classes, "scaling": scaling, **feeding}
    options: dict = {"cam_layer": cam_layer, "method": method, "output": output, "image_size": image_size}
    paths = [
        Path(each).expanduser() for each in ([photos] if isinstance(photos, str | os.PathLike) else photos)
    ]
    if isinstance(path, keras.Model) or is_classifier(os.fspath(path)):
        return _plain(ModelChoice(path, named_parts(parts), **options).spec_without_data(paths))
    folder = model_folder.locate(Path(path).expanduser())
    model, card, teacher = model_folder.read(folder)
    # The options are refused here too, as none is a part of the framing.
    fed = reframed(card.feeding, named_parts(parts | options), path)
    card = dataclasses.replace(card, feeding=fed.ranged(PhotoSample.of_files(paths).extent))
    if card.provenance["weights"] == OWN_WEIGHTS:
        reasons = dict.fromkeys(vars(fed), "as saved") | dict.fromkeys(named_parts(parts), GIVEN)
        announce(card.feeding, reasons)
    log.info("Map       %s of layer %s", card.method, card.layer)
    return (_Captioner if card.task == "caption" else DebiasedModel)(model, card, teacher)


def _plain(spec: ModelSpec) -> DebiasedModel:
    log.info("Model     %s (weights: %s)", spec.backbone, spec.weights_text)
    provenance = {
        "weights": spec.weights_name,
        "weights_source": spec.weights_source,
        "preset": "none",
        "settings": {"backbone": spec.backbone, "data_fingerprint": None},
    }
    facts = (spec.task.name, spec.feeding, _NO_BIAS, REGULAR, spec.method, spec.layer)
    card = model_folder.Card(*facts, [], provenance, spec.interface)
    return DebiasedModel(spec.network.assemble(with_level=False), card, None)
