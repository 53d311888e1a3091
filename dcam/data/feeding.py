"""How a model is fed: the one value that training, `explain` and every export read."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.data.transparency import TRANSPARENCIES, flattened
from dcam.data.value_range import AUTO, Extent, bounds, settled, to_8_bits
from dcam.errors import DcamError, check_choice

Size = tuple[int, int]
Box = tuple[float, float, float, float]
"""The top, left, bottom and right edge of a part of a picture, as shares of its height and width."""
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
INTERPOLATIONS = {name: name for name in ("nearest", "bilinear", "bicubic", "area")} | {"lanczos": "lanczos3"}
"""Each with TensorFlow's name for it."""
FRAMING = ("crop", "interpolation", "antialias", "transparency", "value_range")
"""The parts that are applied before the network. The others are built into it."""


@dataclasses.dataclass(frozen=True)
class Feeding:
    """How a photo becomes a model's input, and what the model's outputs are called.

    The defaults are those of the built-in backbones, which scale their own input.
    """

    scaling: str = "none"
    """What the model expects of pixels in 0-255: a name such as `unit`, or `MEAN/STD`."""
    channel_order: str = "rgb"
    invert: bool = False
    """Whether the model takes the photo's negative, as one that was trained on white ink does."""
    crop: bool = False
    """Whether the photo's centre is cut out in the model's shape. Otherwise all of it is squashed to that."""
    interpolation: str = "bilinear"
    antialias: bool = True
    transparency: str = "contrast"
    """What takes the place of transparent pixels: one of `TRANSPARENCIES`."""
    value_range: str = AUTO
    """`LOW,HIGH`: the samples of a 16-bit photo that become 0 and 255. `auto` until the model meets one."""
    classes: tuple[str, ...] = ()
    """The names of the model's outputs, in its order."""

    def __post_init__(self) -> None:
        check_choice("channel_order", self.channel_order, ("rgb", "bgr"))
        check_choice("interpolation", self.interpolation, INTERPOLATIONS)
        check_choice("transparency", self.transparency, TRANSPARENCIES)
        if self.value_range != AUTO:
            bounds(self.value_range)
        for name in ("invert", "crop", "antialias"):
            if not isinstance(value := getattr(self, name), bool):
                raise DcamError(f"{name} must be True or False; received {value!r}")

    def overruled(self, parts: Mapping[str, Any]) -> "Feeding":
        return dataclasses.replace(self, **parts)

    def ranged(self, extent: Extent | None) -> "Feeding":
        """With one `value_range` for all the 16-bit photos of a set, if it has any."""
        return self.overruled({"value_range": settled(self.value_range, extent)}) if extent else self

    @property
    def parts(self) -> dict[str, Any]:
        """What files record of it. They list the classes separately."""
        return {name: value for name, value in vars(self).items() if name != "classes"}

    @property
    def framing(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FRAMING}

    @property
    def smooths(self) -> bool:
        """Whether every pixel of a large photo counts. Otherwise the resize reads only a few of them."""
        return self.interpolation == "area" or (self.antialias and self.interpolation != "nearest")

    def rgb(self, photo: np.ndarray) -> np.ndarray:
        """Opaque RGB in 0-255, from a photo that may have alpha or 16 bits."""
        is_wide = photo.dtype == np.uint16
        return flattened(to_8_bits(photo, self.value_range) if is_wide else photo, self.transparency)

    def pixels(self, photo: np.ndarray, size: Size) -> np.ndarray:
        """The same as float32, at the model's size."""
        photo = self.rgb(photo)
        if photo.shape[:2] == size:
            return photo.astype(np.float32)
        photo = photo if photo.dtype == np.uint8 else photo.astype(np.float32)
        with tf.device("CPU"):
            resize = _compiled_resize(
                self.crop, self.interpolation, self.antialias, tuple(size), photo.dtype.name
            )
            return resize(tf.constant(photo)).numpy()

    def resize(self, photos: Any, size: Size) -> tf.Tensor:
        """Crops and resizes one RGB photo or a batch. It also works inside a graph."""
        if self.crop:
            top, left, bottom, right = self._edges(tf.shape(photos)[-3:-1], size)
            photos = tf.convert_to_tensor(photos)[..., top:bottom, left:right, :]
        method = INTERPOLATIONS[self.interpolation]
        resized = tf.cast(tf.image.resize(photos, size, method, antialias=self.antialias), tf.float32)
        # Antialiased kernels of these kinds come from Pillow, which clips their overshoot.
        overshoots = self.antialias and self.interpolation in ("bicubic", "lanczos")
        return tf.clip_by_value(resized, 0, 255) if overshoots else resized

    def seen(self, photo: np.ndarray, size: Size) -> np.ndarray:
        """A view of the part of the photo that the model gets."""
        if not self.crop:
            return photo
        top, left, bottom, right = map(int, self._edges(photo.shape[:2], size))
        return photo[top:bottom, left:right]

    def box_in_photo(self, box: Box, sides: Any, size: Size) -> Any:
        """From a box in the model's input to the same in a photo of that height and width."""
        if not self.crop:
            return box
        edges = tf.cast(tf.reshape(self._edges(sides, size), (2, 2)), tf.float64) / tf.cast(sides, tf.float64)
        corners = tf.reshape(edges[0] + np.reshape(box, (2, 2)) * (edges[1] - edges[0]), (4,))
        return tuple(corners.numpy().tolist()) if tf.executing_eagerly() else corners

    def _edges(self, sides: Any, size: Size) -> tuple[Any, ...]:
        """The top, left, bottom and right of the crop in pixels, rounded as Keras rounds them."""
        height, width = sides[0], sides[1]
        rows = tf.minimum(height, tf.maximum(width * size[0] // size[1], 1))
        columns = tf.minimum(width, tf.maximum(height * size[1] // size[0], 1))
        top, left = (height - rows) // 2, (width - columns) // 2
        return top, left, top + rows, left + columns


@functools.lru_cache(64)
def _compiled_resize(crop: bool, interpolation: str, antialias: bool, size: Size, dtype: str) -> Any:
    """For a small photo, the Python around TensorFlow's resize takes longer than the resize."""
    feeding = Feeding(crop=crop, interpolation=interpolation, antialias=antialias)
    function = tf.function(lambda photo: feeding.resize(photo, size), autograph=False)
    return function.get_concrete_function(tf.TensorSpec((None, None, 3), dtype))


BUILT_IN = Feeding()
AS_KERAS_LOADS = Feeding(antialias=False, transparency="ignore")
"""What `keras.utils.image_dataset_from_directory` does, and so the usual choice for a user's own model."""
