"""A small convolutional GAIN (Yoon, Jordon and van der Schaar 2018).

A generator fills the image in. A discriminator, told of most pixels whether they are real, guesses at the
rest. Unlike in GAIN's own setting the removed pixels are known, so the generator also learns from them.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.graph.float32 import float32_layers
from dcam.io import progress
from dcam.kernels.gradients import gradients_of
from dcam.road import removal
from dcam.road.imputers import Imputer, checked, checked_seed

_CROP, _BATCH_SIZE, _HINTED, _FIDELITY = 48, 16, 0.9, 100.0


@float32_layers()
def train_gain(images: Any, steps: int = 600, seed: int = 0) -> Imputer:
    """Trains a GAN imputer on crops of (N, H, W, C) floats in [0, 1].

    Returns:
        `imputer(images, keep)`, for images of any size with C channels. `curves` takes it as its `imputer`.
    """
    images, _ = checked(images, np.broadcast_to(True, np.shape(images)[:3]))
    if not len(images) or not isinstance(steps, int) or steps < 1:
        raise DcamError(f"a GAN needs images, and at least one step; received {len(images)} and {steps!r}")
    rng, channels = np.random.default_rng(checked_seed(seed)), images.shape[3]
    generator = _network(channels + 1, channels, (16, 32, 48, 48), rng)
    critic = _network(channels + 1, 1, (16, 24), rng)
    optimizers = {network: keras.optimizers.Adam(2e-3, 0.5) for network in (generator, critic)}

    @tf.function(reduce_retracing=True, autograph=False)
    def complete(pixels: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        guess = tf.sigmoid(generator(tf.concat([(pixels - 0.5) * kept * 4, kept], axis=3)))
        return tf.where(kept > 0, pixels, guess)

    @tf.function(autograph=False)
    def step(pixels: tf.Tensor, kept: tf.Tensor, hinted: tf.Tensor) -> None:
        filled = complete.python_function(pixels, kept)  # A nested function would not add in pairs.
        logits = critic(tf.concat([(filled - 0.5) * 4, hinted * (2 * kept - 1)], axis=3))
        caught = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(kept, logits) * (1 - hinted))
        fooled = tf.reduce_mean(tf.nn.softplus(-logits) * (1 - kept) * (1 - hinted))
        losses = {critic: caught, generator: fooled + _FIDELITY * tf.reduce_mean((filled - pixels) ** 2)}
        gradients = {network: gradients_of(losses[network], network.trainable_weights) for network in losses}
        for network, optimizer in optimizers.items():
            optimizer.apply(gradients[network], network.trainable_weights)

    height, width = (min(side, _CROP) for side in images.shape[1:3])
    with progress.bar("Training the GAN imputer", steps * _BATCH_SIZE) as bar:
        for _ in range(steps):
            corners = rng.integers(
                np.subtract(images.shape[:3], (0, height - 1, width - 1)), size=(_BATCH_SIZE, 3)
            )
            crops = np.stack([images[n, y : y + height, x : x + width] for n, y, x in corners])
            # Masks from scattered pixels to large patches.
            maps = rng.random((_BATCH_SIZE, *np.maximum(np.array([height, width]) >> rng.integers(5), 1)))
            ranks = removal.ranks(maps, (height, width), rng)
            kept = ranks >= rng.uniform(0.05, 0.95, (_BATCH_SIZE, 1, 1)) * height * width
            hinted = rng.random(kept.shape) < _HINTED
            step(np.float32(crops), np.float32(kept[..., None]), np.float32(hinted[..., None]))
            bar.update(_BATCH_SIZE)

    def imputer(images: np.ndarray, keep: np.ndarray) -> np.ndarray:
        images, keep = checked(images, keep)
        if images.shape[3] != channels:
            raise DcamError(f"images must have {channels} channels, as in training; received {images.shape}")
        filled = images.astype(np.float32)
        for start in range(0, len(images), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            filled[rows] = complete(filled[rows], np.float32(keep[rows, ..., None]))
        return filled

    return imputer


class _Match(keras.layers.Layer):
    """Doubles a coarser tensor's size, and cuts it to that of a finer one, which may be odd."""

    def call(self, coarse: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
        # The gradient of a nearest-neighbour resize has no deterministic GPU kernel, but this one's has.
        doubled = tf.nn.depth_to_space(tf.concat([coarse] * 4, axis=3), 2)
        return tf.concat([doubled[:, : tf.shape(fine)[1], : tf.shape(fine)[2]], fine], axis=3)


def _network(inputs: int, outputs: int, widths: tuple[int, ...], rng: np.random.Generator) -> keras.Model:
    """A U-Net."""

    def convolve(x: Any, filters: int, stride: int = 1, activation: str | None = "leaky_relu") -> Any:
        start = keras.initializers.HeUniform(int(rng.integers(2**31)))
        return keras.layers.Conv2D(
            filters, 3, stride, "same", activation=activation, kernel_initializer=start
        )(x)

    x = images = keras.Input((None, None, inputs))
    finer: list[Any] = []
    for width in widths:
        finer.append(x := convolve(x, width, 2 if finer else 1))
    for skip in reversed(finer[:-1]):
        x = convolve(_Match()(x, skip), skip.shape[-1])
    return keras.Model(images, convolve(x, outputs, activation=None))
