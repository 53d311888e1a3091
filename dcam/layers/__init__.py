"""Keras layers. Importing this package registers them for `keras.saving.load_model`.

Grad-CAM is three layers in a row: `ClassGradient` (or `TapedClassGradient`), `ChannelWeights` and
`ClassActivationMap`.
"""

from dcam.layers.caption_decoder import CaptionDecoder
from dcam.layers.channel_weights import ChannelWeights
from dcam.layers.class_activation_map import ClassActivationMap
from dcam.layers.class_gradient import ClassGradient
from dcam.layers.input_scaling import InputScaling
from dcam.layers.pooled_logits import PooledLogits
from dcam.layers.taped_class_gradient import TapedClassGradient
from dcam.layers.without_activation import WithoutActivation

__all__ = [
    "CaptionDecoder",
    "ChannelWeights",
    "ClassActivationMap",
    "ClassGradient",
    "InputScaling",
    "PooledLogits",
    "TapedClassGradient",
    "WithoutActivation",
]
