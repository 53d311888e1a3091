"""The head that predicts the bias level, from the tail's output as in the paper, or from the photo."""

import dataclasses
from typing import Any

import keras
import numpy as np

from dcam.layers.precision import LEVEL
from dcam.models.meter import PhotoMeter
from dcam.models.network import Network
from dcam.settings import LevelSettings

Span = tuple[Any, Any]
"""The lowest and the highest level: two numbers, or two lists for a mixture."""


def with_level_head(network: Network, span: Span | None, settings: LevelSettings) -> Network:
    """A network that shares this one's layers. Without a `span`, it is this one."""
    if span is None:
        return network
    biases = int(np.size(span[0]))
    if settings.level_from_photo:
        head = PhotoMeter(network.image_size, LEVEL).level_head(biases)
    else:
        is_tokens = len(network.tail.output.shape) == 3
        pooling = keras.layers.GlobalAveragePooling1D if is_tokens else keras.layers.GlobalAveragePooling2D
        is_first = network.grid and network.grid.channels_first
        layers = [
            keras.Input(network.tail.output.shape[1:]),
            pooling(data_format="channels_first" if is_first else "channels_last"),
            keras.layers.Dense(settings.level_units, activation="relu"),
            keras.layers.Dropout(settings.level_dropout, seed=0),
            keras.layers.Dense(biases),
        ]
        head = keras.Sequential(layers, name="level_head")
    return dataclasses.replace(network, level_head=head, span=span)


def reset_level_head(head: keras.Model, seed: int) -> None:
    """The paper's head starts at the mean level for every photo, so at first it leaves the tail alone."""
    _, hidden, dropout, last = head.layers
    hidden.set_weights([keras.initializers.GlorotUniform(seed)(hidden.kernel.shape), np.zeros(hidden.units)])
    last.set_weights([np.zeros(last.kernel.shape), np.full(last.bias.shape, 0.5 / last.units)])
    if dropout.rate:
        dropout.seed_generator.state.assign([seed, 0])
