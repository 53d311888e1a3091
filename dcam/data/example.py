"""One record of a dataset, and its `tf.train.Example` form."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dcam.data.images import format_of

_EDGES = [f"image/object/bbox/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax")]


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    labels: tuple[int, ...]
    image: bytes
    mask: bytes | None = None
    """A PNG that is white on the labelled object, or else n on the object of the photo's nth label."""
    degraded: tuple[bytes, ...] = ()
    """Other frames of the same scene: a pair's degraded photo, a night frame, or a bundle's fixed levels."""
    level: float | None = None
    """In a bundle, the bias level of `image`."""
    cams: np.ndarray | None = None
    """In a bundle, the Unbiased-CAM of each label, flattened."""
    captions: tuple[str, ...] = ()
    group: str = ""
    """Photos of one group, such as a scene, stay on one side of every split."""
    boxes: tuple[tuple[int, tuple[float, ...]], ...] = ()
    """Each one's label, and its top, left, bottom and right edge as shares of the upright photo."""

    def serialise(self, classes: Sequence[str]) -> bytes:
        example = tf.train.Example()
        feature = example.features.feature
        feature["image/encoded"].bytes_list.value.append(self.image)
        feature["image/format"].bytes_list.value.append(format_of(self.image).encode())
        feature["image/filename"].bytes_list.value.append(os.fsencode(self.name))
        feature["image/class/label"].int64_list.value.extend(self.labels)
        feature["image/class/text"].bytes_list.value.extend(os.fsencode(classes[i]) for i in self.labels)
        if self.mask:
            feature["image/mask/encoded"].bytes_list.value.append(self.mask)
        if self.degraded:
            feature["image/degraded/encoded"].bytes_list.value.extend(self.degraded)
        if self.level is not None:
            feature["image/bias/level"].float_list.value.append(self.level)
        if self.cams is not None:
            feature["image/cam"].float_list.value.extend(self.cams.ravel())
        if self.captions:
            texts = (caption.encode(errors="replace") for caption in self.captions)
            feature["image/caption"].bytes_list.value.extend(texts)
        if self.group:
            feature["image/group"].bytes_list.value.append(self.group.encode())
        for label, box in self.boxes:
            feature["image/object/class/label"].int64_list.value.append(label)
            for name, edge in zip(_EDGES, box, strict=True):
                feature[name].float_list.value.append(edge)
        return example.SerializeToString(deterministic=True)

    @classmethod
    def parse(cls, record: bytes) -> "Example":
        feature = tf.train.Example.FromString(record).features.feature
        cams = feature["image/cam"].float_list.value
        boxes = zip(*(feature[name].float_list.value for name in _EDGES), strict=True)
        return cls(
            boxes=tuple(zip(feature["image/object/class/label"].int64_list.value, boxes, strict=True)),
            name=os.fsdecode(feature["image/filename"].bytes_list.value[0]),
            labels=tuple(feature["image/class/label"].int64_list.value),
            image=feature["image/encoded"].bytes_list.value[0],
            mask=next(iter(feature["image/mask/encoded"].bytes_list.value), None),
            degraded=tuple(feature["image/degraded/encoded"].bytes_list.value),
            level=next(iter(feature["image/bias/level"].float_list.value), None),
            cams=np.array(cams, np.float32) if cams else None,
            captions=tuple(text.decode() for text in feature["image/caption"].bytes_list.value),
            group=b"".join(feature["image/group"].bytes_list.value).decode(),
        )
