"""`dcam.Debiaser`: debiasing as a Keras model, for `compile` and `fit`."""

import copy
import threading
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from dcam.api.degrading import degraded
from dcam.api.with_cam import with_cam_and_features
from dcam.biases import simulated
from dcam.biases.bias import photo_rng
from dcam.biases.own_function import Degrade
from dcam.errors import DcamError
from dcam.feeding.scaling import FORMS, Scaling
from dcam.losses import cam_correlations, cam_errors, feature_errors

# A resize may overshoot the range of the pixels by this much.
_OVERSHOOT = 40


class Debiaser(keras.Model):
    """Trains a classifier in place, so that its maps of degraded images match its present maps of clean ones.

    Compile it and fit it as you would `model`, on clean images and their labels. Each image gets a level at
    random. The loss is yours plus `CamLoss` and the error of the mapped layer's features, and the log gains
    the maps' `pcc`. To call or save it is to call or save `model`.

    Args:
        model: a trained classifier. A frozen copy of it is the teacher, and its trainable layers are trained.
        bias: a bias's name, or your own `function(image, level)` of RGB in 0-255.
        levels: they are drawn from the range that these and 0 span. By default, the bias's own.
        scaling: how the batches are scaled, as in `dcam.debias`. By default, the first batch's range tells.
        cam_weight: the weight of the CAM loss.
        feature_weight: that of the features' error. With 0, this is the paper's method.
        **options: `layer`, `method` and `image_size`, as in `with_cam`.
    """

    def __init__(
        self,
        model: keras.Model,
        bias: str | Degrade = "blur",
        *,
        levels: Sequence[float] | None = None,
        scaling: str | None = None,
        cam_weight: float = 100.0,
        feature_weight: float = 30.0,
        **options: Any,
    ) -> None:
        super().__init__(dtype="float32")
        self.model, self.student = model, with_cam_and_features(model, **options)
        self.cam_weight, self.feature_weight = cam_weight, feature_weight
        if len(keras.tree.flatten(model(ops.zeros((1, *self.student.inputs[0].shape[1:]))))) > 1:
            raise DcamError(f"model {model.name!r} has several outputs; build its loss with dcam.with_cam")
        frozen = copy.deepcopy(model)
        frozen.trainable = False
        self.teacher, self.pcc = with_cam_and_features(frozen, **options), keras.metrics.Mean("pcc")
        self._fault = _Fault(simulated(bias, levels), scaling, self.student.inputs[0].shape[3])
        self.supports_jit = False  # The bias runs in NumPy, which XLA cannot compile.
        self.built = True

    def compile(
        self, optimizer: Any = "rmsprop", *arguments: Any, auto_scale_loss: bool = True, **options: Any
    ) -> None:
        # Keras would go by this wrapper's own precision, and let the user's float16 gradients underflow.
        optimizer, is_half = keras.optimizers.get(optimizer), self.model.dtype_policy.name == "mixed_float16"
        if is_half and auto_scale_loss and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            optimizer = _SharedLossScale(optimizer)
        super().compile(optimizer, *arguments, **options)

    def train_step(self, data: Any) -> Any:
        return super().train_step(self._with_targets(data, is_training=True))

    def test_step(self, data: Any) -> Any:
        return super().test_step(self._with_targets(data, is_training=False))

    def _with_targets(self, data: Any, is_training: bool) -> tuple[Any, Any, Any]:
        """The degraded images with all that our losses need, the labels, and the sample weights."""
        images, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        images, classes = tf.cast(images, tf.float32), self.student.inputs[1].shape[1]
        rows = tf.reshape(tf.cast(labels, tf.float32), (tf.shape(images)[0], -1))
        is_numbers = labels.shape.rank < 2 or labels.shape[-1] == 1
        # Of several labels, each step maps one at random.
        chosen = (
            tf.round(rows[:, 0])
            if is_numbers
            else tf.argmax(rows + tf.random.uniform(tf.shape(rows)) / 100, 1)
        )
        one_hot = tf.one_hot(tf.cast(chosen, tf.int32), classes)
        biased = tf.ensure_shape(
            tf.numpy_function(self._fault, [images, is_training], tf.float32), images.shape
        )
        cam_weights = (
            tf.ones_like(one_hot[:, 0]) if weights is None else tf.reshape(tf.cast(weights, tf.float32), [-1])
        )
        return (biased, one_hot, *self.teacher([images, one_hot])[1:], cam_weights), labels, weights

    def call(self, inputs: Any) -> Any:
        if not isinstance(inputs, tuple):
            return self.model(inputs, training=False)
        images, one_hot, unbiased_cams, clean_features, weights = inputs
        outputs, cams, features = self.student([images, one_hot])
        errors = self.cam_weight * cam_errors(unbiased_cams, cams)
        errors += self.feature_weight * feature_errors(clean_features, features)
        # A last batch may leave a device without rows.
        self.add_loss(ops.divide_no_nan(ops.sum(errors * weights), ops.sum(ops.ones_like(errors))))
        self.pcc.update_state(cam_correlations(unbiased_cams, cams), weights)
        return outputs

    def save(self, *arguments: Any, **options: Any) -> None:
        self.model.save(*arguments, **options)


class _SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step that overflows on any device. Keras asks only the first, which lets NaN through."""

    def check_finite(self, grads: Any) -> tf.Tensor:
        overflows = 1 - tf.cast(super().check_finite(grads), tf.float32)
        return tf.equal(tf.distribute.get_replica_context().all_reduce("SUM", overflows), 0)


class _Fault:
    """Degrades batches that are scaled for the model. A validation image always gets the same level."""

    def __init__(self, bias: Any, scaling: str | None, channels: int) -> None:
        self._bias, self._scaling = bias, Scaling.parse(scaling, channels) if scaling else None
        self._rng, self._lock = np.random.default_rng(np.random.randint(2**31)), threading.Lock()

    def __call__(self, batch: np.ndarray, is_training: bool) -> np.ndarray:
        if not len(batch):
            return batch
        with self._lock:
            scaling = self._scaling = self._scaling or _scaling_of(batch)
            levels = [(self._rng if is_training else photo_rng(x)).uniform(*self._bias.span) for x in batch]
        return scaling(degraded(self._bias, scaling.pixels(batch), np.array(levels))).astype(np.float32)


def _scaling_of(batch: np.ndarray) -> Scaling:
    """Of the scalings under which the batch lies in 0-255, the one under which it fills the most of that."""
    names = ("none", "unit", "tf", "torch", "caffe") if batch.shape[3] == 3 else ("none", "unit", "tf")
    options = [Scaling.parse(name, batch.shape[3]) for name in names]
    ends = np.stack([batch.min(axis=(0, 1, 2)), batch.max(axis=(0, 1, 2))])
    fitting = [x for x in options if np.abs(x.pixels(ends) - 127.5).max() <= 127.5 + _OVERSHOOT]
    best = max(fitting, key=lambda each: np.ptp(each.pixels(ends), axis=0).mean(), default=None)
    if best is None or np.ptp(best.pixels(ends)) < 64:
        raise DcamError(
            f"images from {ends.min():g} to {ends.max():g} need their scaling, which may be {FORMS}"
        )
    return best
