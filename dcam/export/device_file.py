"""What the formats for phones and other devices share: one photo in, and named outputs with the map."""

import abc
import dataclasses
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, check_choice
from dcam.export.deployable import Deployable, Format, Runner
from dcam.export.head_gradient import plain_gradient, require_plain_head
from dcam.export.plain_ops import plain_function
from dcam.export.verification import verify
from dcam.models.grid import WHOLE
from dcam.models.photo_meter import FRONT, LEVEL
from dcam.progress import log
from dcam.storage import new_folder, write_json

WEIGHT_TYPES = ("float32", "float16", "int8")
_FEWEST_NARROWED = 1024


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
    def convert(self, function: Any, spec: tf.TensorSpec) -> bytes:
        """The file for a `tf.function` that takes `spec`, with its weights narrowed."""

    @abc.abstractmethod
    def runner(self, content: bytes) -> Runner:
        """Loads the file in its own runtime."""

    def export(self, model: Deployable, folder: Path) -> Path:
        check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        if not all(map(importlib.util.find_spec, self.modules)):
            raise DcamError(f"the format {self.name} needs its extra: pip install 'dcam[{self.name}]'")
        require_plain_head(model.network.head, self.name)
        model = model.keeping(self.level_head)
        spec, box = tf.TensorSpec((1, *model.network.image_size, 3), name="image"), model.network.cam_box
        with new_folder(folder) as draft:
            content = self.convert(tf.function(_predicting(model), [spec], autograph=False), spec)
            verify(model, self.runner(content), self.runtime, self.weight_type)
            (draft / self.file_name).write_bytes(content)
            write_json(draft / "classes.json", model.names | {"cam_box": box})
        if box != WHOLE:
            log.warning("the map covers only a part of the photo; draw it over the cam_box in classes.json")
        return folder / self.file_name

    def narrows(self, weights: np.ndarray, reader: str) -> bool:
        """Whether to narrow the kernel that the operation of that name reads.

        The front end magnifies faint detail, and so it would magnify the rounding of its own weights.
        """
        is_delicate = any(part.startswith((FRONT, LEVEL)) for part in reader.replace(";", "/").split("/"))
        return self.weight_type != "float32" and weights.size >= _FEWEST_NARROWED and not is_delicate


def quantised(weights: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights as int8, and a scale for each channel along `axis`."""
    others = tuple(set(range(weights.ndim)) - {axis % weights.ndim})
    scales = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-20) / np.float32(127)
    return np.rint(weights / scales).astype(np.int8), scales.ravel()


def _predicting(model: Deployable) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
    run = plain_function(model.model, plain_gradient)
    return lambda image: run(image, tf.zeros((1, model.network.class_count)))
