"""One record of a dataset, and its `tf.train.Example` form."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    labels: tuple[int, ...]
    image: bytes
    mask: bytes | None = None
    """A PNG that is white on the labelled object."""
    degraded: tuple[bytes, ...] = ()
    """Other frames of the same scene: a pair's degraded photo, a night frame, or a bundle's fixed levels."""
    level: float | None = None
    """In a bundle, the bias level of `image`."""
    cams: np.ndarray | None = None
    """In a bundle, the Unbiased-CAM of each label, flattened."""
    captions: tuple[str, ...] = ()
    group: str = ""
    """Photos of one group, such as a scene, stay on one side of every split."""

    def serialise(self, classes: Sequence[str]) -> bytes:
        example = tf.train.Example()
        feature = example.features.feature
        feature["image/encoded"].bytes_list.value.append(self.image)
        feature["image/format"].bytes_list.value.append(b"png" if self.image[1:4] == b"PNG" else b"jpeg")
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
        return example.SerializeToString(deterministic=True)

    @classmethod
    def parse(cls, record: bytes) -> "Example":
        feature = tf.train.Example.FromString(record).features.feature
        cams = feature["image/cam"].float_list.value
        return cls(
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
