"""The losses that compare a student with its teacher, for dcam's own training and for `model.fit`."""

from typing import Any

import keras
from keras import ops


def cam_errors(unbiased_cams: Any, cams: Any) -> Any:
    """The mean squared difference over the last two axes."""
    return ops.mean(ops.square(cams - unbiased_cams), axis=(-2, -1))


def cam_correlations(unbiased_cams: Any, cams: Any, least_variance: float = 1e-12) -> Any:
    """The PCC over the last two axes. A larger `least_variance` bounds the gradient for a flat map."""
    centred = [each - ops.mean(each, axis=(-2, -1), keepdims=True) for each in (unbiased_cams, cams)]
    first, second = (ops.mean(ops.square(each), axis=(-2, -1)) + least_variance for each in centred)
    return ops.mean(centred[0] * centred[1], axis=(-2, -1)) * ops.rsqrt(first) * ops.rsqrt(second)


def feature_errors(clean_features: Any, features: Any) -> Any:
    """Each image's squared error, as a share of the clean features' size."""
    clean, ours = (ops.cast(each, "float32") for each in (clean_features, features))
    axes = tuple(range(1, ops.ndim(clean)))
    return ops.divide_no_nan(ops.mean(ops.square(ours - clean), axes), ops.mean(ops.square(clean), axes))


@keras.saving.register_keras_serializable("dcam")
class CamLoss(keras.losses.Loss):
    """The mean squared difference between the Unbiased-CAM and a map, both (N, h, w)."""

    def call(self, unbiased_cam: Any, cam: Any) -> Any:
        return cam_errors(unbiased_cam, cam)
