"""One CAM method, compiled for one model, layer and image size."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.cams.context import Context
from dcam.cams.methods import CAMS
from dcam.errors import DcamError
from dcam.layers.class_activation_map import scaled_to_one
from dcam.models.classifier import Classifier
from dcam.models.grid import all_placed
from dcam.models.grid_following import picture_grid
from dcam.models.mapped_layer import LayerFinder, Named
from dcam.progress import log

_BATCH_SIZE = 32


class Explainer:
    """Call it with inputs as the model takes them, and a class number for each, or -1 for the predicted."""

    def __init__(
        self, classifier: Classifier, layer: Named | None, score: str = "probability", method: str = "gradcam"
    ) -> None:
        finder, cam = LayerFinder(classifier.graph, classifier.name), CAMS[method]
        self.layer, self.class_count = finder.choose(layer, needs_head=cam.needs_head), classifier.class_count
        self._inputs, self._picture = classifier.inputs, picture_grid(next(iter(finder.grids)).shape)
        log.info("Map       %s of %s", method, mapped := self.layer)

        def explain(classes: tf.Tensor, *inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Any]:
            classifier.synchronise()
            one_hot = tf.one_hot(classes, classifier.class_count)
            evidence = cam.evidence(context := Context(classifier, mapped, inputs, one_hot, score))
            return scaled_to_one(evidence), evidence, context.doubts

        signature = [
            tf.TensorSpec((None,), tf.int32),
            *(tf.TensorSpec(x.shape, x.dtype) for x in self._inputs),
        ]
        self._explain = tf.function(explain, input_signature=signature, autograph=False)

    def __call__(self, inputs: Any, classes: np.ndarray) -> np.ndarray:
        cams = np.empty((len(classes), *self.layer.grid.upright_size), np.float32)
        pairs = list(zip(keras.tree.flatten(inputs), self._inputs, strict=True))
        for start in range(0, len(classes), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            if not all(np.isfinite(array[rows]).all() for array, _ in pairs):
                raise DcamError("images must not hold NaN or infinity")
            batch = (array[rows].astype(value.dtype, copy=False) for array, value in pairs)
            cams[rows], evidence, doubts = self._explain(classes[rows].astype(np.int32), *batch)
            if not np.isfinite(evidence).all():
                raise DcamError("the model's scores or their gradients are NaN; did its training diverge?")
            for text in (text for text, where in doubts.items() if np.any(where)):
                warnings.warn(text, stacklevel=4)
        return cams

    def on_pixels(self, cams: np.ndarray) -> np.ndarray:
        """The maps at the size of the images, with each cell over the part that it describes."""
        return all_placed(cams, self._picture.size, self.layer.grid.box)
