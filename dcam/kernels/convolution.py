"""A convolution as training runs it: its batch norm folded in, and as matrix products where that pays."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from dcam.kernels import fourier, winograd

_FAST_ALGORITHMS = dict.fromkeys([(3, 3), (5, 5), (1, 3), (3, 1)], winograd)
_FAST_ALGORITHMS |= dict.fromkeys([(1, 7), (7, 1)], fourier)
_FEWEST_CHANNELS = {(3, 3): 64, (5, 5): 48, (1, 7): 128, (7, 1): 128}


def is_plain_convolution(layer: Any) -> bool:
    return (
        type(layer) in (keras.layers.Conv2D, keras.layers.SeparableConv2D)
        and getattr(layer, "groups", 1) == 1
        and layer.data_format == "channels_last"
    )


def can_fold(convolution: Any, norm: Any) -> bool:
    return (
        is_plain_convolution(convolution)
        and convolution.activation is keras.activations.linear
        and type(norm) is keras.layers.BatchNormalization
        and norm.axis in (-1, 3)
    )


class Convolution:
    """Answers as `layer` and then `norm` do in inference, but computes in `dtype`.

    The fold scales the kernel rather than the far larger activations. It is made from the layers' own
    variables, so gradients and updates are those of the plain model.
    """

    def __init__(self, layer: Any, norm: keras.layers.BatchNormalization | None, dtype: str) -> None:
        self._layer, self._norm, self._dtype = layer, norm, dtype
        self.variables = [*layer.weights, *(norm.weights if norm else ())]
        self.pooling: list[keras.Layer] = []
        """Linear layers that the model has before a 1×1 convolution, and that are cheaper after it."""
        self.kept: dict[str, tf.Variable] = {}
        """If set, it is used in place of `weights_for`."""

    def __call__(self, features: tf.Tensor, **_: object) -> tf.Tensor:
        weights = self.kept or self.weights_for(features.shape)
        result = self._convolve(tf.cast(features, self._dtype), weights)
        for layer in self.pooling:
            result = tf.cast(layer(result), self._dtype)
        return self._layer.activation(
            tf.nn.bias_add(result, weights["shift"]) if "shift" in weights else result
        )

    def only_narrows(self, channels: int) -> bool:
        """Whether it takes each position by itself, to fewer channels."""
        layer = self._layer
        is_pointwise = isinstance(layer, keras.layers.Conv2D) and layer.kernel_size == layer.strides == (1, 1)
        return is_pointwise and layer.filters < channels

    def weights_for(self, shape: Sequence[Any]) -> dict[str, tf.Tensor]:
        """The folded `kernel`, in the form for features of that shape, and any `depthwise` one or `shift`."""
        layer, norm, scale = self._layer, self._norm, 1.0
        weights = {"shift": layer.bias} if layer.use_bias else {}
        if norm:
            scale = tf.math.rsqrt(norm.moving_variance + norm.epsilon) * (norm.gamma if norm.scale else 1.0)
            shift = (weights.get("shift", 0.0) - norm.moving_mean) * scale
            weights["shift"] = shift + norm.beta if norm.center else shift
        if isinstance(layer, keras.layers.SeparableConv2D):
            weights |= {"depthwise": layer.depthwise_kernel, "kernel": layer.pointwise_kernel * scale}
        elif algorithm := self._fast_algorithm(shape):
            weights["kernel"] = algorithm.transformed(layer.kernel * scale, shape[1:3])
        else:
            weights["kernel"] = layer.kernel * scale
        return {name: tf.cast(tf.convert_to_tensor(value), self._dtype) for name, value in weights.items()}

    def _convolve(self, features: tf.Tensor, weights: Mapping[str, tf.Tensor]) -> tf.Tensor:
        layer, kernel = self._layer, weights["kernel"]
        if "depthwise" in weights:
            options = {name: getattr(layer, name) for name in ("strides", "padding", "dilation_rate")}
            return keras.ops.separable_conv(features, weights["depthwise"], kernel, **options)
        if algorithm := self._fast_algorithm(features.shape):
            result = algorithm.convolve(features, kernel, layer.kernel_size)
            margins = [taps // 2 if layer.padding == "valid" else 0 for taps in layer.kernel_size]
            sides = [side - 2 * margin for side, margin in zip(result.shape[1:3], margins, strict=True)]
            return tf.slice(result, (0, *margins, 0), (-1, *sides, -1)) if any(margins) else result
        if layer.kernel_size == (1, 1) and self._suits_matrix_products(features.shape):
            channels, filters = kernel.shape[2:]
            products = tf.reshape(features, (-1, channels)) @ tf.reshape(kernel, (channels, filters))
            return tf.reshape(products, (-1, *features.shape[1:3], filters))
        return layer.convolution_op(features, kernel)

    def _fast_algorithm(self, shape: Sequence[Any]) -> ModuleType | None:
        return _FAST_ALGORITHMS.get(self._layer.kernel_size) if self._suits_matrix_products(shape) else None

    def _suits_matrix_products(self, shape: Sequence[Any]) -> bool:
        """On deep maps these beat the CPU's own convolutions. cuDNN needs no help."""
        layer = self._layer
        sides, channels = shape[1:3], min(shape[-1], layer.filters)
        is_last_block = all(side in (7, 8) for side in sides) and shape[-1] >= 256 and channels >= 192
        # On larger or shallower maps, the transforms cost more than they save.
        is_deep = channels >= _FEWEST_CHANNELS.get(layer.kernel_size, math.inf)
        is_earlier_block = is_deep and set(sides) <= set(range(7, 74))
        return (
            isinstance(layer, keras.layers.Conv2D)
            and layer.strides == layer.dilation_rate == (1, 1)
            and self._dtype == "float32"
            and (is_last_block or is_earlier_block)
            and not tf.config.list_logical_devices("GPU")
        )


class KeptKernels:
    """The folded weights of frozen layers, which would otherwise be compiled in and made for every batch.

    They are zeros until `refresh` is called, and it must be called again when those layers' weights change.
    """

    def __init__(self, learned: Iterable[keras.Variable] = ()) -> None:
        """A layer is frozen unless it has one of the `learned` variables."""
        self._learned = {id(variable) for variable in learned}
        self._kept: dict[tuple[Any, ...], tuple[dict[str, tf.Variable], Callable[[], Any]]] = {}

    def add(self, convolution: Convolution, input_shape: Sequence[Any]) -> None:
        """Convolutions that have the same variables and shape share their weights."""
        identities = tuple(map(id, convolution.variables))
        if self._learned.isdisjoint(identities):
            if (key := (identities, *input_shape[1:3])) not in self._kept:
                make = functools.partial(convolution.weights_for, input_shape)
                zeros = {name: tf.Variable(tf.zeros_like(x), trainable=False) for name, x in make().items()}
                self._kept[key] = zeros, make
            convolution.kept, _ = self._kept[key]

    def refresh(self) -> None:
        for variables, make in self._kept.values():
            for name, value in make().items():
                variables[name].assign(value)
