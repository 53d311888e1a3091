"""Integrated Gradients and Guided Backprop, each plain and in three ensembles of noisy copies."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.cams.grad_cam import SCORES, grad_cam
from dcam.cams.methods import CAMS
from dcam.errors import DcamError, check_choice
from dcam.graph.class_numbers import class_numbers
from dcam.graph.float32 import float32_layers
from dcam.graph.model_inputs import HoldsClassifier
from dcam.io import progress
from dcam.kernels.fusion import folded
from dcam.kernels.gradients import IN_PAIRS
from dcam.layers.score import score_slope
from dcam.road.guided import guided
from dcam.road.imputers import checked_seed
from dcam.road.scaled_classifier import ScaledClassifier

# The copies, and their noise on a scale of -1 to 1, as Rong et al. have them.
FAMILIES = {"ig": (15, 0.2), "gb": (100, 1.0)}
METHODS = tuple(family + ensemble for family in FAMILIES for ensemble in ("", "_sg", "_sq", "_var"))


@float32_layers()
def attribute(
    model: keras.Model | HoldsClassifier,
    images: Any,
    classes: Any = None,
    layer: str | keras.Layer | None = None,
    score: str = "probability",
    *,
    method: str = "ig",
    scaling: str = "none",
    steps: int = 50,
    copies: int | None = None,
    noise: float | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Attribution maps of any Keras image classifier, which is left unchanged.

    Args:
        model, images, classes, layer, score: as in `dcam.grad_cam`. `layer` is for the CAMs alone.
        method: `"ig"` or `"gb"`, alone or followed by `_sg` (SmoothGrad), `_sq` (its square) or `_var`
            (VarGrad); or any method of `dcam.grad_cam`.
        scaling: the scale of the images, which sets mid-grey and the noise: `"none"` (0 to 255), `"unit"`,
            `"tf"`, `"caffe"`, `"torch"`, or a mean and deviation such as `"0.13/0.31"`.
        steps: of Integrated Gradients, from mid-grey.
        copies, noise: of an ensemble, with the noise on a scale of -1 to 1. By default 15 and 0.2 for `ig`,
            and 100 and 1.0 for `gb`.
        seed: of that noise.

    Returns:
        (N, H, W) float32, signed and summed over channels. A CAM keeps its own resolution.
    """
    check_choice("method", method, [*METHODS, *CAMS])
    if method in CAMS:
        return grad_cam(model, images, classes, layer, score, method=method)
    if layer is not None:
        raise DcamError(f"layer applies only to the CAMs; {method} maps the image's own pixels")
    scaled_model, images = ScaledClassifier(model, images, scaling), np.asarray(images)
    numbers = class_numbers(classes, len(images), scaled_model.classifier.class_count)
    numbers = scaled_model.probabilities(images).argmax(axis=1) if classes is None else numbers
    return Attributor(scaled_model, score, steps, copies, noise).maps(images, numbers, [method], seed)[method]


@dataclasses.dataclass(eq=False)
class Attributor:
    """The methods of a family share their noisy copies, so ask for them together."""

    scaled_model: ScaledClassifier
    score: str = "probability"
    steps: int = 50
    copies: int | None = None
    noise: float | None = None

    def __post_init__(self) -> None:
        check_choice("score", self.score, SCORES)
        for name, value in (("steps", self.steps), ("copies", 1 if self.copies is None else self.copies)):
            if not isinstance(value, int | np.integer) or not 1 <= value <= 10_000:
                raise DcamError(f"{name} must be a whole number from 1 to 10,000; received {value!r}")
        if not isinstance(self.noise or 0, int | float) or not 0 <= (self.noise or 0) < math.inf:
            raise DcamError(f"noise must be a number, at least 0; received {self.noise!r}")
        self._gradient = functools.cache(self._compile)

    def maps(
        self, images: np.ndarray, classes: np.ndarray, methods: Sequence[str], seed: int
    ) -> dict[str, np.ndarray]:
        maps = {method: np.empty(images.shape[:3], np.float32) for method in methods}
        for family, (copies, noise) in FAMILIES.items():
            if not (wanted := [method for method in methods if method.startswith(family)]):
                continue
            copies = self.copies or copies
            spread = self.scaled_model.extent / 2 * (noise if self.noise is None else self.noise)
            rng = np.random.default_rng(checked_seed(seed))
            with progress.bar(", ".join(wanted), len(images)) as bar:
                for rows in self.scaled_model.batches(len(images)):
                    batch, found = images[rows].astype(np.float32), {}
                    if family in wanted:
                        found[family] = self._plain(family, batch, classes[rows])
                    if wanted != [family]:
                        mean, square = np.zeros((2, *batch.shape))
                        for _ in range(copies):
                            noisy = batch + spread * rng.standard_normal(batch.shape, np.float32)
                            one = self._plain(family, noisy, classes[rows]).astype(np.float64)
                            mean, square = mean + one / copies, square + one**2 / copies
                        ensembles = {"sg": mean, "sq": square, "var": (square - mean**2).clip(0)}
                        found |= {f"{family}_{name}": values for name, values in ensembles.items()}
                    for method in wanted:
                        maps[method][rows] = found[method].sum(axis=3)
                    bar.update(len(rows))
        return maps

    def _plain(self, family: str, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
        gradient, classes = self._gradient(family == "gb"), classes.astype(np.int32)
        if family == "gb":
            return gradient(images, classes).numpy()
        grey = self.scaled_model.from_unit(np.full((1, 1, 1, 1), 0.5, np.float32))
        path, total = tf.constant(images - grey), tf.zeros(images.shape)
        shares = np.float32((np.arange(self.steps) + 0.5) / self.steps)  # The midpoint rule.
        for some in np.array_split(
            shares, min(self.steps, -(-self.steps * len(images) // self.scaled_model.batch_size))
        ):
            points = tf.reshape(path * some.reshape(-1, 1, 1, 1, 1), (-1, *images.shape[1:])) + grey
            slopes = gradient(points, np.tile(classes, len(some)))
            total += tf.reduce_sum(tf.reshape(slopes, (-1, *images.shape)), axis=0)
        return (path * total / self.steps).numpy()

    def _compile(self, is_guided: bool) -> Any:
        classifier = self.scaled_model.classifier
        graph = folded(guided(classifier.graph) if is_guided else classifier.graph)
        log_odds = classifier.uses_log_odds(self.score)

        def gradient(images: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
            classifier.synchronise()
            logits = tf.cast(graph.run(images), tf.float32)
            slope = score_slope(logits, tf.one_hot(classes, classifier.class_count), log_odds)
            # A GradientTape would ignore the gradients that `guided` overrides.
            (found,) = tf.gradients(logits, images, slope, aggregation_method=IN_PAIRS)
            if found is None:
                raise DcamError(
                    "no gradient reaches the image; does the model round it, or stop its gradient?"
                )
            return found

        signature = [tf.TensorSpec(graph.input.shape), tf.TensorSpec((None,), tf.int32)]
        return tf.function(gradient, input_signature=signature, autograph=False)
