"""What the formats for phones and other devices share: one photo in, and named outputs with the map."""

import abc
import dataclasses
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from dcam.data.feeding import WHOLE, Feeding
from dcam.errors import DcamError, check_choice
from dcam.export.deployable import Deployable, Format
from dcam.export.head_gradient import plain_gradient
from dcam.export.plain_ops import plain_function
from dcam.export.verification import verify
from dcam.io.files import write_json
from dcam.io.progress import log
from dcam.io.storage import new_folder
from dcam.layers.precision import needs_float32

WEIGHT_TYPES = ("float32", "float16", "int8")
ADVICE = "try another format for this model, or a later --cam_layer"
_FEWEST_QUANTISED = 1024


@dataclasses.dataclass(frozen=True)
class DeviceFile(Format):
    """A narrower `weight_type` only stores the weights so. They are widened when the file is loaded."""

    weight_type: str = "float32"
    level_head: bool = False

    file_name: ClassVar[str]
    runtime: ClassVar[str]
    modules: ClassVar[tuple[str, ...]]
    """What the extra of the format's name installs."""

    @abc.abstractmethod
    def can_resize(self, feeding: Feeding) -> bool:
        """Whether the runtime has that resize built in."""

    @abc.abstractmethod
    def convert(self, function: Any, model: Deployable) -> bytes:
        """The file for the model's `tf.function`, with its weights quantised and its outputs in order."""

    @abc.abstractmethod
    def runner(self, content: bytes) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        """Loads the file in its own runtime."""

    def export(self, model: Deployable, folder: Path) -> Path:
        check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        if not all(map(importlib.util.find_spec, self.modules)):
            raise DcamError(f"the format {self.name} needs its extra: pip install 'dcam[{self.name}]'")
        model = model.keeping(self.level_head)
        feeding, box = model.card.feeding, model.network.cam_box
        resizes = self.can_resize(feeding)
        with new_folder(folder) as draft:
            run = self.runner(content := self.convert(_predicting(model, resizes), model))
            prepare = (lambda photo: photo[None].astype(np.float32)) if resizes else model.pixels
            verify(model, lambda photo, _: run(prepare(photo)), self.runtime, self.weight_type)
            (draft / self.file_name).write_bytes(content)
            facts = {"cam_box": box, "resizes_inside": resizes, **feeding.framing}
            write_json(draft / "classes.json", model.names | facts)
        if resizes:
            log.info("Input     whole photos of any size, as RGB in 0-255; the file resizes and scales them")
        else:
            log.warning("%s lacks this model's resize, so do that first, as classes.json says", self.runtime)
        if box != WHOLE:
            log.warning("the map covers only a part of the photo; draw it over the cam_box in classes.json")
        return folder / self.file_name

    def quantises(self, weights: np.ndarray, reader: str) -> bool:
        """Whether to quantise the kernel that the operation of that name reads."""
        is_delicate = any(map(needs_float32, reader.replace(";", "/").split("/")))
        return self.weight_type != "float32" and weights.size >= _FEWEST_QUANTISED and not is_delicate


def quantised(weights: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights as int8, and a scale for each channel along `axis`."""
    others = tuple(set(range(weights.ndim)) - {axis % weights.ndim})
    scales = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-20) / np.float32(127)
    return np.rint(weights / scales).astype(np.int8), scales.ravel()


def _predicting(model: Deployable, resizes: bool) -> Any:
    run, size = plain_function(model.model, plain_gradient), model.network.image_size
    # No converter takes TensorFlow's antialiased resize. ONNX switches its own on afterwards.
    feeding = model.card.feeding.overruled({"antialias": False})

    def predict(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return run(
            feeding.resize(image, size) if resizes else image, tf.zeros((1, model.network.class_count))
        )

    shape = (1, None, None, 3) if resizes else (1, *size, 3)
    return tf.function(predict, [tf.TensorSpec(shape, name="image")], autograph=False)
