"""How a user's own classifier is called. A drop-in replacement must be called in the same way."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import keras

OWN_WEIGHTS = "its own"
"""What a run records as the weights of a user's own model."""


@dataclasses.dataclass(frozen=True)
class Interface:
    """The defaults describe the models that dcam builds."""

    output_shape: Sequence[int]
    """For one photo. A classifier's single unit stands for two classes."""
    returns: Literal["probabilities", "log_probabilities", "logits", "values"] = "probabilities"
    channels: int = 3
    input_name: str = "image"
    resizes: bool = False
    """Whether it takes photos of any size, and resizes them itself."""

    @property
    def is_binary(self) -> bool:
        return math.prod(self.output_shape) == 1 and self.returns != "values"

    def returned(self, logits: Any, activation: str) -> Any:
        """What the user's model returns, from symbolic (N, classes) logits."""
        if self.is_binary:
            negative, positive = keras.ops.split(keras.ops.reshape(logits, (-1, 2)), 2, axis=1)
            logits, activation = positive - negative, "sigmoid"
        function = {"probabilities": activation, "log_probabilities": "log_softmax"}
        outputs = keras.layers.Activation(function.get(self.returns, "linear"), name=self.returns)(logits)
        if len(self.output_shape) != 1:
            outputs = keras.layers.Reshape(self.output_shape, name="own_shape")(outputs)
        return outputs
