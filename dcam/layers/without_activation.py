"""A user's last layer, run as far as its logits."""

from typing import Any

import keras


@keras.saving.register_keras_serializable("dcam")
class WithoutActivation(keras.layers.Wrapper):
    """It shares the layer's weights, so training it trains the layer. The layer itself is left as it is."""

    def build(self, input_shape: Any = None) -> None:
        if not self.layer.built:
            self.layer.build(input_shape)

    def call(self, inputs: Any) -> Any:
        activation, self.layer.activation = self.layer.activation, keras.activations.linear
        try:
            return self.layer(inputs)
        finally:
            self.layer.activation = activation

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)
