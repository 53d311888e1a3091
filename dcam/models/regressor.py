"""A network whose outputs are values, such as a count or a place."""

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from dcam.models.network import Network

if TYPE_CHECKING:
    from dcam.data.dataset import Photos


class Regressor(Network):
    """Each value plays the part of a class, and is its own logit. Its map shows what raises it."""

    answers = "values"

    def queries(self, photos: "Photos") -> np.ndarray:
        return photos.labels

    def predict(self, activations: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
        values, cams = self.logits_and_cams(activations, queries)
        return {"probabilities": values, "cams": cams, "predicted_cams": cams[:, :1]}
