"""DebiasedCNN with a caption in place of a class."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.data.dataset import Photos
from dcam.graph.copying import copy_graph
from dcam.graph.graph import Graph
from dcam.layers import CaptionDecoder
from dcam.models.network import Network

OUTPUTS = ("probabilities", "cam", "words", "word_cams")


class Captioner(Network):
    """Its head holds a `CaptionDecoder`, and its labels are (N, references, steps) word numbers."""

    pretrains_head = True

    @classmethod
    def new(cls, trunk: keras.Model, tail: keras.Model, decoder: CaptionDecoder) -> "Captioner":
        inputs = [keras.Input(tail.output.shape[1:]), keras.Input((decoder.steps,), dtype="int32")]
        answers = decoder(*inputs)
        return cls(
            trunk, tail, keras.Model(inputs, [answers[name] for name in OUTPUTS], name="head"), "softmax"
        )

    @property
    def decoder(self) -> CaptionDecoder:
        return self.head.layers[-1]

    @property
    def class_count(self) -> int:
        return self.decoder.vocabulary_size

    def _outputs(self, activations: Any) -> tuple[Any, list[Any]]:
        caption = keras.Input((self.decoder.steps,), dtype="int32", name="caption")
        answers = zip(OUTPUTS, self.head([activations, caption]), strict=True)
        return caption, [keras.layers.Identity(name=name)(answer) for name, answer in answers]

    def logits_and_cams(self, activations: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.decoder.read(activations, labels)

    def queries(self, photos: Photos) -> np.ndarray:
        return photos.targets

    def predict(self, activations: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
        words, probabilities = self.decoder.search(activations)
        _, cams = self.logits_and_cams(activations, tf.concat([queries, words[:, None]], axis=1))
        return {
            "probabilities": probabilities,
            "words": words,
            "cams": cams[:, :-1],
            "predicted_cams": cams[:, -1:],
        }

    def _probed(self, activations: tf.Tensor) -> list[tf.Tensor]:
        return [activations]  # The decoder is dcam's own, so its weights and settings describe it fully.

    def head_alone(self) -> "Captioner":
        image = keras.Input(self.trunk.input.shape[1:])
        activations = copy_graph(Graph.of(self.tail), "frozen").run(self.trunk(image))
        trunk = keras.Model(image, keras.layers.GlobalAveragePooling2D(keepdims=True)(activations))
        pooled = keras.Input(trunk.output.shape[1:])
        return Captioner(trunk, keras.Model(pooled, keras.layers.Identity()(pooled)), self.head, "softmax")

    def adapt(self, features: tf.Tensor) -> None:
        self.decoder.standardise(tf.reduce_mean(features, axis=(1, 2)))

    def reset_classifier(self, seed: int) -> None:
        self.decoder.reset(seed)
