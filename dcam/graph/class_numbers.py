"""From the classes that a user names to the model's own numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcam.errors import DcamError, some


def class_number(name: str, names: Sequence[str]) -> int:
    """A model may have one name for two classes, as ImageNet's "crane" is. That name then picks neither."""
    if names.count(name) > 1:
        numbers = [number for number, each in enumerate(names) if each == name]
        raise DcamError(f"{name!r} is the name of classes {some(numbers)}; give them different names")
    return names.index(name)


def class_numbers(
    classes: Any, images: int, count: int, names: Sequence[str] = (), argument: str = "classes"
) -> np.ndarray:
    """A class number for each image, with -1 for "the predicted one"."""
    if classes is None:
        return np.full(images, -1, np.int32)
    given = np.asarray(classes, object if isinstance(classes, list | tuple) else None)
    if given.shape == (images, 1):  # Keras' loaders give labels as a column.
        given = given[:, 0]
    if given.ndim > 1 or (given.ndim == 1 and len(given) != images):
        raise DcamError(
            f"{argument} must be one class, or one for each of {images} images; got shape {given.shape}"
        )
    numbers = []
    for item in given.ravel().tolist():
        if hasattr(item, "shape") and np.size(item) == 1:  # A tensor in a list.
            item = np.asarray(item).item()
        if isinstance(item, float) and item.is_integer():
            item = int(item)
        if isinstance(item, str) and item in names:
            item = class_number(item, names)
        if not isinstance(item, int | np.integer) or not 0 <= item < count:
            known = f"names ({some(names, 20)}) or " if names else ""
            raise DcamError(
                f"{argument} must be {known}whole numbers from 0 to {count - 1}; received {item!r}"
            )
        numbers.append(item)
    return np.broadcast_to(np.array(numbers, np.int32), images)
