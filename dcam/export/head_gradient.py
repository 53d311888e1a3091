"""The map's gradient, in operations that LiteRT and ONNX have built in.

TensorFlow differentiates an activation function with a fused operation, such as `ReluGrad`, which is meant
for training and which those runtimes lack. Here each is replaced by its slope, and the gradients of
convolutions and poolings by forward operations.
"""

import dataclasses
import math
from collections.abc import Callable

import tensorflow as tf
from keras import layers

from dcam.export.window_gradient import WINDOWS, window_gradient
from dcam.graph.graph import Graph, Step
from dcam.layers.score import score_slope

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
# From an operation's input and output to its slope.
_SLOPES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "Relu": lambda x, y: tf.cast(x > 0, x.dtype),
    "Relu6": lambda x, y: tf.cast((x > 0) & (x < 6), x.dtype),
    "LeakyRelu": lambda x, y: tf.where(x > 0, 1.0, y.op.get_attr("alpha")),
    "Elu": lambda x, y: tf.minimum(y + 1, 1),
    "Selu": lambda x, y: tf.where(x < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "Sigmoid": lambda x, y: y * (1 - y),
    "Softplus": lambda x, y: tf.sigmoid(x),
    "Tanh": lambda x, y: 1 - y * y,
    "Sqrt": lambda x, y: 0.5 / y,
    "Rsqrt": lambda x, y: -0.5 * y * y * y,
}
for _name, _slope in _SLOPES.items():
    tf.RegisterGradient(f"Dcam{_name}")(
        lambda op, later, slope=_slope: later * slope(op.inputs[0], op.outputs[0])
    )
for _name in WINDOWS:
    tf.RegisterGradient(f"Dcam{_name}")(window_gradient)


def plain_gradient(
    head: Graph, activations: tf.Tensor, one_hot: tf.Tensor, log_odds: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `taped_gradient`. It works only while a function is traced."""
    with tf.compat.v1.get_default_graph().gradient_override_map(
        {name: f"Dcam{name}" for name in (*_SLOPES, *WINDOWS)}
    ):
        logits = head.with_each_step(_with_plain_gelu).run(activations)
    (gradient,) = tf.gradients(logits, activations, score_slope(logits, one_hot, log_odds))
    return logits, gradient


def _with_plain_gelu(step: Step) -> Step:
    """LiteRT has GELU, but not the error function in its slope. That is read off GELU's own value."""
    layer = step.operation
    if step.last_function != "gelu" or type(layer) not in (layers.Dense, layers.Activation):
        return step

    def run(x: tf.Tensor, **_: object) -> tf.Tensor:
        if isinstance(layer, layers.Dense):
            x = x @ layer.kernel + (layer.bias if layer.use_bias else 0.0)
        y = tf.stop_gradient(layer.activation(x))
        slope = tf.where(tf.abs(x) < 1e-6, 0.5, y / x) + x * tf.exp(-x * x / 2) / math.sqrt(2 * math.pi)
        return y + tf.stop_gradient(slope) * (x - tf.stop_gradient(x))

    return dataclasses.replace(step, operation=run)
