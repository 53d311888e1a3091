"""Fitting the front end, its gate and the level head. None of this needs a gradient through the model."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from dcam.biases.variation import varied
from dcam.features.live import View, evenly_spaced, in_batches
from dcam.io import cluster, progress
from dcam.io.parallel import map_ahead
from dcam.kernels.fusion import folded
from dcam.models.meter import READING_UNITS, Measurement
from dcam.models.network import assign
from dcam.recipes.deep.adapters import AdaptedStudent
from dcam.recipes.deep.front_end import FrontEnd, code_of
from dcam.training.meter_fit import fit_meter

_LEAST_PAIRS, _MOST_PAIRS, _MOST_STEPS, _BATCH_SIZE = 128, 6400, 3200, 32
_LEAST_FOR_A_CAMERA = 1000  # With fewer, the gate takes any new scene for the camera's look.
# One simulated fault needs only so many pairs, and so many of each batch restored, which takes nearly all of
# a step's time. A model for a camera's many faults did worse on real photos with so few restored.
_PAIRS_FOR_ONE_FAULT, _RESTORED_FOR_ONE_FAULT = 3200, 8
# That share of the pairs is left clean, and most of those are varied as other cameras' good photos are.
_CLEAN_SHARE, _VARIED_SHARE = 0.25, 0.8
# A fault below this share of the strongest counts as none: good cameras differ by as much.
_HARMLESS = 0.12
# The gate stays shut for this share of the clean photos, and is fully open this many logits further on.
_SHUT_SHARE, _RAMP = 0.997, 2.0
_OPEN_TOO_OFTEN, _MOST_HELD_OUT, _FRAMES_SHARE = 0.2, 1000, 0.15
_FINE_STEPS = 256  # A thumbnail is stored in 16 bits, as its faint detail lies far below one grey level.


class _Measured(NamedTuple):
    """What the fit keeps of N biased photos and their clean partners."""

    statistics: np.ndarray
    thumbnails: np.ndarray
    clean_thumbnails: np.ndarray
    details: np.ndarray
    """(N, 3): of what the two thumbnails lack, the means of biased², biased × clean, and clean².

    A camera's real frame has no partner, and -1 here.
    """
    scaled_levels: np.ndarray
    severities: np.ndarray
    """(N,): the level as a share of the strongest; -1 for a clean photo that was varied."""


def fit_front_end(
    student: AdaptedStudent,
    views: Iterator[View],
    held_out: View,
    length: int,
    frames: Sequence[np.ndarray],
    is_one_fault: bool,
    rng: np.random.Generator,
) -> None:
    """Also starts the adapters.

    Args:
        views: the training photos under the bias, without end.
        held_out: other photos, clean, for which the gate must stay shut.
        length: how many photos the job will train on.
        frames: a camera's real photos, for which it must open.
    """
    network, first = student.network, next(views)
    most, restored = (
        (_PAIRS_FOR_ONE_FAULT, _RESTORED_FOR_ONE_FAULT) if is_one_fault else (_MOST_PAIRS, _BATCH_SIZE)
    )
    count = int(np.clip(length, _LEAST_FOR_A_CAMERA if frames else _LEAST_PAIRS, most))
    front_end, pairs = student.front_end, _pairs(student, itertools.chain([first], views), count, rng)
    level_output = keras.layers.Dense(pairs.scaled_levels.shape[1])
    level_output.build((None, READING_UNITS))
    real = (
        _statistics(front_end, np.array_split(np.array(frames), len(frames) // _BATCH_SIZE + 1))
        if frames
        else None
    )
    pairs = pairs if real is None else _with_frames(pairs, real, first.bias.span)

    def loss(reading: tf.Tensor, *rows: tf.Tensor) -> tf.Tensor:
        batch = _Measured(None, *rows)  # type: ignore[arg-type]
        is_faulty = tf.cast(batch.severities > _HARMLESS * pairs.severities.max(), tf.float32)
        gate = tf.nn.sigmoid_cross_entropy_with_logits(is_faulty, front_end.gate(reading)[:, 0])
        level = tf.reduce_sum(tf.square(level_output(reading) - batch.scaled_levels), axis=1)
        some = _Measured(None, *(each[:restored] for each in rows))  # type: ignore[arg-type]
        pixels = _pixel_error(front_end, reading[:restored], some)
        pixels *= tf.cast(some.details[:, 0] >= 0, tf.float32)
        return tf.reduce_mean(pixels) + tf.reduce_mean(2 * gate + 30 * level)

    steps = min(2 * count, _MOST_STEPS)
    heads = [*front_end.variables[len(front_end.meter.variables) :], *level_output.weights]
    fit_meter(front_end.meter, heads, loss, pairs.statistics, pairs[1:], steps, rng)
    some = np.arange(min(len(held_out.levels), _MOST_HELD_OUT))
    _calibrate_gate(front_end, pairs, _statistics(front_end, held_out.pixels(in_batches(some, _BATCH_SIZE))))
    if network.level_head:
        fitted = [*front_end.meter.variables, *level_output.weights]
        assign([*student.level_meter.variables, *network.level_head.layers[-1].weights], fitted)
    _start_adapters(student, first, rng)
    # Processors round differently, and the workers must not drift apart.
    adapters = (variable for adapter in student.adapters.values() for variable in adapter.variables)
    own = [*front_end.variables, *adapters, *getattr(network.level_head, "weights", ())]
    assign(own, cluster.from_chief([variable.numpy() for variable in own]))


def _pixel_error(front_end: FrontEnd, reading: tf.Tensor, batch: _Measured) -> tf.Tensor:
    """Mostly the error of the edges, which a CNN looks at, and little that of brightness or colour."""
    thumbnails = tf.cast(batch.thumbnails, tf.float32) / _FINE_STEPS
    measured = Measurement(thumbnails, front_end.meter.spectrum(thumbnails), None)
    restored, gain = front_end.restore(measured, code_of(reading))
    error, gain = restored - tf.cast(batch.clean_thumbnails, tf.float32), gain[:, 0, 0, 0]
    parts = (error / 4, error[:, 1:] - error[:, :-1], error[:, :, 1:] - error[:, :, :-1])
    biased, both, clean = tf.unstack(batch.details, axis=1)
    detail = tf.sqrt(tf.nn.relu(gain**2 * biased - 2 * gain * both + clean) + 1)
    means = (tf.reduce_sum(tf.abs(part), (1, 2, 3)) / max(1, np.prod(part.shape[1:])) for part in parts)
    return sum(means) + detail / 2


def _pairs(student: AdaptedStudent, views: Iterator[View], count: int, rng: np.random.Generator) -> _Measured:
    meter, size = student.front_end.meter, student.network.image_size

    def jobs() -> Iterator[tuple[View, int, np.random.Generator]]:
        for view in views:
            view.levels[rng.random(len(view.levels)) < _CLEAN_SHARE] = 0
            yield from ((view, position, rng.spawn(1)[0]) for position in rng.permutation(len(view.levels)))

    def load(job: tuple[View, int, np.random.Generator]) -> tuple[Any, ...]:
        view, position, own_rng = job
        levels, bias = np.ravel(view.levels[position]), view.bias
        clean, biased = view.clean_image(position), view.image(position)
        low, high = bias.span
        severity = np.max(np.abs(levels) / np.maximum(np.abs(low), np.abs(high)))
        if not severity and own_rng.random() < _VARIED_SHARE:
            clean = biased = varied(biased, own_rng)
            severity = -1
        scaled = np.float32((levels - low) / np.subtract(high, low))
        return view.photos.fed(biased), view.photos.fed(clean), scaled, np.float32(severity)

    @tf.function(input_signature=[tf.TensorSpec((None, *size, 3))] * 2, autograph=False)
    def measure(biased: tf.Tensor, clean: tf.Tensor) -> list[tf.Tensor]:
        measured, target = meter.measure(biased), meter.shrink(clean)
        ours = biased - tf.image.resize(measured.thumbnail, size)
        theirs = clean - tf.image.resize(target, size)
        details = [
            tf.reduce_mean(a * b, (1, 2, 3)) for a, b in ((ours, ours), (ours, theirs), (theirs, theirs))
        ]
        fine, target = tf.round(measured.thumbnail * _FINE_STEPS), tf.round(target)
        return [
            measured.statistics,
            tf.cast(fine, tf.uint16),
            tf.cast(target, tf.uint8),
            tf.stack(details, 1),
        ]

    loaded, parts = map_ahead(load, itertools.islice(jobs(), count), _BATCH_SIZE), []
    with progress.bar("Fitting the front end", count) as bar:
        while batch := list(itertools.islice(loaded, _BATCH_SIZE)):
            biased, clean, *levels = map(np.stack, zip(*batch, strict=True))
            parts.append([*map(np.array, measure(biased, clean)), *levels])
            bar.update(len(batch))
    return _Measured(*map(np.concatenate, zip(*parts, strict=True)))


def _statistics(front_end: FrontEnd, batches: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([front_end.meter.measure(np.float32(batch)).statistics for batch in batches])


def _with_frames(pairs: _Measured, statistics: np.ndarray, span: tuple[float, float]) -> _Measured:
    """The same, and the real frames as faulty photos at level 1."""
    count = max(len(statistics), round(_FRAMES_SHARE * len(pairs.severities)))
    rows = _Measured(*(np.zeros((count, *each.shape[1:]), each.dtype) for each in pairs))
    rows.statistics[:], rows.details[:] = statistics[np.arange(count) % len(statistics)], -1
    rows.scaled_levels[:] = rows.severities[:] = min(1, 1 / span[1])
    return _Measured(*map(np.concatenate, zip(pairs, rows, strict=True)))


def _calibrate_gate(front_end: FrontEnd, pairs: _Measured, held_out: np.ndarray) -> None:
    """Turns the gate's logit into its opening. The worst photos open it even if clean ones look alike."""
    logits, own = (
        front_end.gate(front_end.meter.read(x)).numpy()[:, 0] for x in (pairs.statistics, held_out)
    )
    clean, worst = logits[pairs.severities <= 0], logits[pairs.severities >= pairs.severities.max() / 2]
    # The gate has learnt the training photos, and is less sure of others.
    shut = max(np.quantile(each, _SHUT_SHARE) for each in (clean, own))
    if len(real := logits[pairs.details[:, 0] < 0]):  # Both sides are known, so the gate can open midway.
        shut, worst = max(shut, (shut + np.quantile(real, 0.05) - _RAMP) / 2), real
    shut = min(shut, np.quantile(worst, 0.05) - _RAMP)
    if (opened := np.sum(own > shut) / max(1, len(own))) > _OPEN_TOO_OFTEN:
        progress.log.warning(
            "photos with this fault are hard to tell from clean ones, so the model will also "
            "change about %.0f %% of clean photos; look at its scores at level 0",
            100 * opened,
        )
    kernel, bias = front_end.gate.get_weights()
    assign(front_end.gate.weights, [kernel / _RAMP, (bias - shut) / _RAMP])


def _start_adapters(student: AdaptedStudent, view: View, rng: np.random.Generator) -> None:
    some = evenly_spaced(len(view.levels), 4)
    known: dict = {}
    folded(student.plain_layers).run(tf.stack([view.photos.fed(view.clean_image(n)) for n in some]), known)
    for block, adapter in student.adapters.items():
        adapter.reset(rng, float(np.sqrt(np.mean(np.square(known[block])))) or 1.0)
