"""Starting a level head. One that reads the photo shares no layer with the CNN, so it is fitted by itself."""

import numpy as np
import tensorflow as tf

from dcam.features.live import in_batches
from dcam.features.sources import FeatureSources
from dcam.io import cluster, progress
from dcam.layers.precision import LEVEL
from dcam.models.level_head import reset_level_head
from dcam.models.meter import COLOUR_STATISTICS, PhotoMeter
from dcam.models.network import Network
from dcam.training.meter_fit import fit_meter
from dcam.training.variants import Job

_MOST_PHOTOS, _MOST_STEPS = 6400, 3200


def start_level_head(network: Network, features: FeatureSources, job: Job, seed: int) -> None:
    if job.variant.predicts_level and network.reads_level_from_photo:
        with features.timing("training"):
            _fit(network, features, seed)
    elif job.variant.predicts_level:
        reset_level_head(network.level_head, seed)


def _fit(network: Network, features: FeatureSources, seed: int) -> None:
    """Fits it to all of the meter's statistics and to the colours alone, and keeps the better on validation.

    A colour cast leaves the spectrum as it is. A head that sees the spectrum then uses it only to recognise
    the training photos, and does worse on new ones.
    """
    assert network.level_head
    rng, meter = np.random.default_rng([seed, *b"level head"]), PhotoMeter(network.image_size, LEVEL)
    head = meter.level_head(network.level_head.output.shape[1])
    output, first_kernel = head.layers[-1], meter.reader[0].kernel
    (statistics, levels), validation = (
        _measured(network, meter, features, split, rng) for split in ("train", "validation")
    )

    def loss(reading: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.square(output(reading) - truth))

    fits, count, steps = [], statistics.shape[1], min(len(levels), _MOST_STEPS)
    for used in (count, COLOUR_STATISTICS):
        is_used = (np.arange(count) >= count - used).astype(np.float32)
        fit_meter(meter, output.weights, loss, statistics * is_used, [levels], steps, rng)
        first_kernel.assign(first_kernel * is_used[:, None])
        fits.append((float(loss(meter.read(validation[0]), validation[1])), head.get_weights()))
    # Processors round differently, and the workers must not drift apart.
    network.level_head.set_weights(cluster.from_chief(min(fits, key=lambda fit: fit[0])[1]))


def _measured(
    network: Network, meter: PhotoMeter, features: FeatureSources, split: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The statistics and scaled levels of a split's photos, which get new levels for each epoch."""
    measure = tf.function(
        lambda photos: meter.measure(photos).statistics,
        input_signature=[tf.TensorSpec(network.trunk.input.shape)],
        autograph=False,
    )
    photos, statistics, levels = len(features.splits[split]), [], []
    count, (low, high) = min(features.settings.epochs * photos, _MOST_PHOTOS), network.span
    with progress.bar(f"Measuring {split} photos", count) as bar:
        for done in range(0, count, photos):
            view, positions = features.drawn(split, rng), rng.permutation(photos)[: count - done]
            for batch in view.pixels(in_batches(positions, features.settings.batch_size)):
                statistics.append(measure(batch).numpy())
                bar.update(len(batch))
            levels.append(view.levels[positions])
    scaled = (np.concatenate(levels) - low) / np.subtract(high, low)
    return np.concatenate(statistics), np.float32(scaled).reshape(count, -1)
