"""Running a user's classifier on photos under any feeding, to find out which one is its own."""

import keras
import numpy as np
import tensorflow as tf

from dcam.data.feeding import Feeding
from dcam.feeding.scaling import Scaling
from dcam.graph.classifier import Classifier
from dcam.kernels.fusion import folded
from dcam.layers.input_scaling import SCALINGS


class FedClassifier:
    def __init__(self, classifier: Classifier) -> None:
        self.graph, run = classifier.graph, folded(classifier.graph).run
        self.regresses = classifier.returns == "values"
        self.size: tuple[int, int] = self.graph.input.shape[1:3]
        self.channels: int = self.graph.input.shape[3]
        self._logits = tf.function(
            lambda x: tf.cast(run(tf.cast(x, self.graph.input.dtype)), tf.float32),
            input_signature=[tf.TensorSpec(self.graph.input.shape)],
            autograph=False,
        )

    @property
    def scalings(self) -> list[str]:
        """The named ones that it could take, the commonest first."""
        if "float" not in self.graph.input.dtype:
            return ["none"]
        return [name for name, (centre, _) in SCALINGS.items() if np.size(centre) <= self.channels]

    def inputs(self, pixels: np.ndarray, feeding: Feeding) -> np.ndarray:
        """From a batch of `Feeding.pixels` to what the model takes."""
        if self.channels == 1:
            pixels = np.asarray(keras.ops.image.rgb_to_grayscale(pixels))
        return Scaling.of(feeding, self.channels)(pixels)

    def logits(self, pixels: np.ndarray, feeding: Feeding) -> np.ndarray:
        return np.nan_to_num(self._logits(self.inputs(pixels, feeding)).numpy()).clip(-1e12, 1e12)
