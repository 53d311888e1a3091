"""Between the served graph's strings and the model's numbers."""

import os

import keras
import tensorflow as tf

from dcam.data.vocabulary import LETTERS, MARKS
from dcam.export.decoding import require
from dcam.layers.word_numbers import END, UNKNOWN

MAX_CAPTION_BYTES = 1000


class ClassNames:
    def __init__(self, model: keras.Model, names: list[str]) -> None:
        self._names, self._width = [os.fsencode(name) for name in names], model.inputs[1].shape[1]

    def query(self, texts: tf.Tensor) -> tf.Tensor:
        """The model's second input. An empty text leaves the choice to the model."""
        matches = texts[:, None] == tf.constant(self._names)
        one_hot = tf.cast(matches, tf.float32)
        count = tf.reduce_sum(one_hot, axis=1)
        one_hot = require(tf.reduce_all(count <= 1), "class_name is the name of several classes", one_hot)
        known = tf.reduce_all((count > 0) | (texts == ""))
        return require(known, "class_name is not a class of this model", one_hot)

    def labelled(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {**outputs, "label": tf.gather(self._names, tf.argmax(outputs["probabilities"], axis=1))}


class ValueNames(ClassNames):
    def labelled(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return outputs


class Captions(ClassNames):
    def query(self, texts: tf.Tensor) -> tf.Tensor:
        is_short = tf.reduce_all(tf.strings.length(texts) <= MAX_CAPTION_BYTES)
        texts = require(is_short, f"a caption is over {MAX_CAPTION_BYTES} bytes", texts)
        plain = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), f"[^{LETTERS}{MARKS}]+", " ")
        split = tf.strings.split(tf.strings.regex_replace(plain, f"(^| )[{MARKS}]+", " "))
        matches = split.to_tensor("", shape=(None, self._width))[..., None] == tf.constant(self._names)
        numbers = tf.where(tf.reduce_any(matches, axis=2), tf.argmax(matches, 2, tf.int32), UNKNOWN)
        step, length = tf.range(self._width), tf.cast(split.row_lengths(), tf.int32)[:, None]
        return tf.where(step < length, numbers, tf.where((step == length) & (length > 0), END, -1))

    def labelled(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        words = tf.gather([b"", *self._names[1:]], tf.maximum(outputs["words"], END))
        caption = tf.strings.strip(tf.strings.reduce_join(words, axis=1, separator=" "))
        return {**outputs, "words": words, "label": caption}


WORDINGS = {"caption": Captions, "regression": ValueNames}
"""By task, for those that do not classify."""
