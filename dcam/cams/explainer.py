"""One CAM method, compiled for one model and layer."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.cams.context import Context
from dcam.cams.methods import CAMS
from dcam.errors import DcamError
from dcam.graph.classifier import Classifier
from dcam.graph.grid import Grid, all_placed
from dcam.graph.grid_following import follow_grid
from dcam.graph.mapped_layer import LayerFinder, MappedLayer, Named
from dcam.graph.samples import Samples, agree, probe
from dcam.io.progress import log
from dcam.layers.class_activation_map import scaled_to_one

_BATCH_SIZE = 32


class Explainer:
    """Call it with inputs as the model takes them, and a class number for each, or -1 for the predicted."""

    def __init__(
        self, classifier: Classifier, layer: Named | None, score: str = "probability", method: str = "gradcam"
    ) -> None:
        finder, cam = LayerFinder(classifier.graph, classifier.name), CAMS[method]
        self.layer, self.class_count = finder.choose(layer, needs_head=cam.needs_head), classifier.class_count
        self._inputs, self._picture = classifier.inputs, next(iter(finder.grids.values()))
        self._graph, self._grids, self._mapped = classifier.graph, finder.grids, self.layer.value
        self._may_resize = cam.takes_any_size and classifier.is_functional and not self.layer.grid.tokens
        log.info("Map       %s of %s", method, mapped := self.layer)

        def explain(classes: tf.Tensor, *inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Any]:
            classifier.synchronise()
            one_hot = tf.one_hot(classes, classifier.class_count)
            evidence = cam.evidence(context := Context(classifier, mapped, inputs, one_hot, score))
            return scaled_to_one(evidence), evidence, context.doubts

        def compiled(shapes: Sequence[tuple[int | None, ...]]) -> Any:
            specs = (tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, self._inputs, strict=True))
            return tf.function(
                explain, input_signature=[tf.TensorSpec((None,), tf.int32), *specs], autograph=False
            )

        self._compiled, self._explain = compiled, compiled([x.shape for x in self._inputs])

    def resized(self, shapes: Sequence[tuple[Any, ...]]) -> "Explainer | None":
        """This explainer for inputs of other shapes. All such shapes share one compiled function.

        Returns None unless a new explainer would be sure to make the same maps. At a tiny size, for example,
        the last layer is no grid, and an earlier one is mapped.
        """
        if not self._may_resize:
            return None
        try:
            graph, new = self._graph.with_shapes(dict(zip(self._inputs, shapes, strict=True)))
            grids = follow_grid(graph, Samples(graph))
            explain = self._explain_any_size
        except Exception:  # The user's own layers can fail in any way. A new explainer then says how.
            return None
        layouts = {new[value]: _without_size(grid) for value, grid in self._grids.items()}
        if explain is None or layouts != {value: _without_size(grid) for value, grid in grids.items()}:
            return None
        other, value = copy.copy(self), new[self._mapped]
        vars(other).update(
            layer=MappedLayer(value, grids[value]), _picture=next(iter(grids.values())), _explain=explain
        )
        return other

    @functools.cached_property
    def _explain_any_size(self) -> Any:
        """None if a layer answers otherwise when it is not told the height and width."""
        frame = dataclasses.replace(self._picture, size=(None, None))  # type: ignore[arg-type]
        image, rng = self._graph.input, np.random.default_rng(0)
        open_shape = (None, *frame.shape(frame.channels(image.shape)))
        explain = self._compiled([open_shape if x is image else x.shape for x in self._inputs])
        probes = np.zeros(2, np.int32), *(probe(x, rng) for x in self._inputs)
        return explain if agree(explain(*probes)[1], self._explain(*probes)[1], 1e-3) else None

    def __call__(self, inputs: Any, classes: np.ndarray, batch_size: int = _BATCH_SIZE) -> np.ndarray:
        cams = np.empty((len(classes), *self.layer.grid.upright_size), np.float32)
        pairs = list(zip(keras.tree.flatten(inputs), self._inputs, strict=True))
        for start in range(0, len(classes), batch_size):
            rows = slice(start, start + batch_size)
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


def _without_size(grid: Grid) -> Grid:
    return dataclasses.replace(grid.layout, size=(0, 0))
