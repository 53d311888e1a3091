"""`dcam.grad_cam`: maps of any Keras classifier."""

import math
import warnings
import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.cams.explainer import Explainer
from dcam.cams.methods import CAMS
from dcam.data.feeding import WHOLE
from dcam.errors import DcamError, check_choice
from dcam.graph.class_numbers import class_numbers
from dcam.graph.classifier import Classifier
from dcam.graph.float32 import float32_layers
from dcam.graph.model_inputs import HoldsClassifier, checked_inputs, plain_model
from dcam.graph.target import Scored, Target, coarsest_layer
from dcam.registries import GRADIENT_CAMS

SCORES = ("probability", "logit")
_NOTICEABLE = 0.05  # The share of the image by which a map's edge may differ from the image's own.
_explainers: "weakref.WeakKeyDictionary[keras.Model, dict[Any, dict[Any, Explainer]]]" = (
    weakref.WeakKeyDictionary()
)


@float32_layers()
def grad_cam(
    model: keras.Model | HoldsClassifier,
    images: Any,
    classes: Any = None,
    layer: str | keras.Layer | None = None,
    score: str = "probability",
    *,
    method: str = "gradcam",
    output: str | int | None = None,
    full_size: bool = False,
    target: Target | None = None,
) -> np.ndarray:
    """Class activation maps of any Keras image classifier, which is left unchanged.

    Args:
        model: takes a batch of images, and returns probabilities or logits. Or a `DebiasedModel`.
        images: a batch, exactly as the model takes it: a list or dict of batches if it has more inputs.
        classes: the number of the class to explain: one for all images, or one for each. By default, each
            image's predicted class. A model with a single output unit has the classes 0 and 1.
        layer: the layer to map, its name, or its path (`"backbone/conv5"`). By default, the last one whose
            cells or tokens lie over the picture and reach the scores. The logger `dcam` names it.
        score: explain the class's `"probability"` (through its log-odds, which never saturate) or its
            `"logit"`.
        method: `"gradcam"`, `"gradcam++"`, `"xgradcam"`, `"hirescam"`, `"layercam"`, `"scorecam"`,
            `"eigencam"` or `"ablationcam"`.
        output: the name or number of the output that scores the classes, if that is not clear.
        full_size: return the maps on the images' own pixels. Unlike a resize, this is right for a model whose
            map does not reach the image's edges.
        target: in place of a class, a function from the model's outputs, as tensors, to one score for each
            image. The model need not be a classifier then, and the images run as one batch.

    Returns:
        (N, h, w) float32 at the layer's resolution. Each map has a maximum of 1, or is zero everywhere.
    """
    check_choice("score", score, SCORES)
    check_choice("method", method, CAMS)
    if not tf.executing_eagerly():
        raise DcamError("grad_cam returns arrays, so it cannot run in a tf.function; use dcam.with_cam there")
    plain, names = plain_model(model), []
    if isinstance(model, HoldsClassifier):
        images, layer, names = model.resized(images), layer or model.mapped_part, model.classes
    inputs = checked_inputs(plain, images)
    count = len(keras.tree.flatten(inputs)[0])
    if target is None:
        explainer = _kept_explainer(plain, inputs, layer, score, method, output)
        cams = explainer(inputs, class_numbers(classes, count, explainer.class_count, names))
    else:
        if classes is not None or output is not None or not callable(target) or not count:
            raise DcamError(
                "target must be a function; it needs images, and takes the place of classes and output"
            )
        check_choice("method for a target:", method, GRADIENT_CAMS)
        scored = Scored(plain, inputs, target)
        explainer = Explainer(scored, layer or coarsest_layer(scored), "logit", method)
        cams = explainer(inputs, np.zeros(count, int), count)
    if full_size:
        return explainer.on_pixels(cams)
    top, left, bottom, right = box = explainer.layer.grid.box
    if np.abs(np.subtract(box, WHOLE)).max() > _NOTICEABLE:
        warnings.warn(
            f"the map of {explainer.layer} spans {top:.0%} to {bottom:.0%} of the image's height and "
            f"{left:.0%} to {right:.0%} of its width, so a resize would misplace it; pass full_size=True",
            stacklevel=3,
        )
    return cams


def _kept_explainer(
    model: keras.Model, inputs: Any, layer: Any, score: str, method: str, output: Any
) -> Explainer:
    """Compiling takes seconds, so one is kept while the model lives and has the same layers and loss."""
    shapes = tuple((None, *array.shape[1:]) for array in keras.tree.flatten(inputs))
    parts = map(id, (getattr(model, "loss", None), *model.layers))
    key = (layer if isinstance(layer, str) else id(layer), score, method, output, *parts)
    by_shapes = _explainers.setdefault(model, {}).setdefault(key, {})
    if shapes not in by_shapes:
        # The largest size so far has the most layers that are grids.
        known = by_shapes[max(by_shapes, key=_numbers)].resized(shapes) if by_shapes else None
        by_shapes[shapes] = known or Explainer(Classifier(model, inputs, output), layer, score, method)
    return by_shapes[shapes]


def _numbers(shapes: tuple[tuple[Any, ...], ...]) -> int:
    return sum(math.prod(shape[1:]) for shape in shapes)
