"""Finding a camera's faults from its photos alone.

A photo meter learns to read the level of each fault from clean photos that are degraded in known ways. So a
level means "what makes the clean photos look like this one", at the size at which a model sees them.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import keras
import numpy as np
import tensorflow as tf

from dcam.biases import BIASES
from dcam.biases.camera import Faults, sensor_faults
from dcam.biases.camera_faults import through_camera
from dcam.biases.variation import varied
from dcam.data.dataset import Photos
from dcam.data.feeding import Feeding
from dcam.data.images import decode
from dcam.data.photo_arrays import rounded
from dcam.io import progress
from dcam.io.parallel import map_ahead
from dcam.models.meter import PhotoMeter
from dcam.training.meter_fit import fit_meter


class Fault(NamedTuple):
    """One kind of fault, and the levels of it that are looked for."""

    bias: str
    words: str
    unit: str
    weakest: float
    strongest: float
    is_length: bool = False


FAULTS = (
    Fault("blur", "blur", "σ", 4, 64, is_length=True),
    Fault("motion_blur", "camera shake", "streak", 16, 220, is_length=True),
    Fault("fog", "haze", "depth", 0.8, 5),
    Fault("low_light", "darkness", "stops", 2, 10),
    Fault("colour_temperature", "an orange cast", "kelvin", -3200, -5400),
    Fault("noise", "noise", "grey levels", 8, 90),
    Fault("jpeg", "coarse JPEG", "coarseness", 2.5, 16),
)
LARGEST_SIDE, FEWEST_CLEAN_PHOTOS = 224, 10
_CHANCES = np.array([3, 3, 2, 2, 1, 1, 1]) / 13
_CLEAN_SHARE, _SAMPLES_EACH, _MOST_SAMPLES, _MOST_PHOTOS, _BATCH_SIZE = 0.25, 40, 10_000, 1500, 32
# A photo counts as faulty if it scores higher than this share of the clean ones.
_CLEAN_QUANTILE = 0.995
_SURE = 2.0  # No fault is named below this logit, but for the likeliest of a photo that surely has one.
# An orange scene looks like an orange light, so that fault must be surer than the others.
_DOUBTS = np.array([3.0 * (fault.bias == "colour_temperature") for fault in FAULTS])


class Diagnosis:
    """Learns from `clean` photos when it is made. It looks at each photo's central square, `side` wide."""

    def __init__(self, clean: Photos, side: int) -> None:
        self._side, rng = min(side, LARGEST_SIDE), np.random.default_rng(0)
        self._meter = PhotoMeter((self._side, self._side))
        signature = [tf.TensorSpec((None, self._side, self._side, 3))]
        self._measure = tf.function(lambda x: self._meter.measure(x).statistics, signature, autograph=False)
        statistics, strengths = self._examples(clean, rng)
        # The outputs are: whether there is a fault at all, whether each is there, and each one's strength.
        self._head = keras.layers.Dense(1 + 2 * len(FAULTS))
        self._outputs(self._meter.read(statistics[:1]))
        steps = max(400, len(statistics) // 2)
        fit_meter(self._meter, self._head.weights, self._loss, statistics, [strengths], steps, rng, 128)
        scores = self._outputs(self._meter.read(statistics[np.isnan(strengths).all(axis=1)]))[0]
        self._threshold = max(float(np.quantile(scores, _CLEAN_QUANTILE)), _SURE)

    def faults(self, images: Iterable[np.ndarray]) -> list[dict[str, float]]:
        """For each photo, the level of each fault that it has, the likeliest first. A clean one has none."""
        found, squares = [], ((self._square(image), _narrowness(image)) for image in images)
        while batch := list(itertools.islice(squares, _BATCH_SIZE)):
            pixels, narrowness = zip(*batch, strict=True)
            outputs = self._outputs(self._meter.read(self._measure(np.float32(pixels))))
            for score, logits, strengths, factor in zip(*map(np.array, outputs), narrowness, strict=True):
                logits = logits - _DOUBTS
                order = np.argsort(-logits) if score > self._threshold else ()
                named = [n for place, n in enumerate(order) if logits[n] > (_SURE if place else -_SURE / 2)]
                found.append({FAULTS[n].bias: _reported(FAULTS[n], strengths[n], factor) for n in named})
        return found

    def _square(self, image: np.ndarray) -> np.ndarray:
        return rounded(Feeding(crop=True).pixels(image, (self._side, self._side)))

    def _examples(self, clean: Photos, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The statistics of degraded photos, and their faults' strengths from 0 to 1, or NaN for none."""
        some = rng.permutation(len(clean))[:_MOST_PHOTOS]
        squares = list(map_ahead(lambda position: self._square(decode(clean[position].image)), some, 8))
        count, parts = min(_SAMPLES_EACH * len(squares), _MOST_SAMPLES), []
        jobs = zip(itertools.cycle(squares), rng.spawn(count), strict=False)
        made = map_ahead(lambda job: _example(*job), jobs, _BATCH_SIZE)
        with progress.bar("Learning what faults look like", count) as bar:
            while batch := list(itertools.islice(made, _BATCH_SIZE)):
                images, strengths = (np.array(each, np.float32) for each in zip(*batch, strict=True))
                parts.append((self._measure(images).numpy(), strengths))
                bar.update(len(batch))
        statistics, strengths = map(np.concatenate, zip(*parts, strict=True))
        return statistics, strengths

    def _outputs(self, reading: tf.Tensor) -> list[tf.Tensor]:
        score, logits, strengths = tf.split(self._head(reading), [1, len(FAULTS), len(FAULTS)], axis=1)
        return [score[:, 0], logits, strengths]

    def _loss(self, reading: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
        (score, logits, strengths), has = self._outputs(reading), ~tf.math.is_nan(truth)
        entropy, present = tf.nn.sigmoid_cross_entropy_with_logits, tf.cast(has, tf.float32)
        errors = tf.abs(strengths - tf.where(has, truth, strengths))
        by_fault = tf.reduce_sum(entropy(present, logits) + 10 * errors, axis=1)
        return tf.reduce_mean(entropy(tf.reduce_max(present, axis=1), score) + by_fault)


def _example(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The photo as another camera might have taken it, with no fault, one, or a weak second one."""
    strengths = np.full(len(FAULTS), np.nan)
    is_clean = rng.random() < _CLEAN_SHARE
    image = varied(image, rng) if rng.random() < (0.85 if is_clean else 0.3) else image
    if not is_clean:
        if rng.random() < 0.15:
            strengths[rng.choice(len(FAULTS), p=_CHANCES)] = rng.uniform(0, 0.4)
        strengths[rng.choice(len(FAULTS), p=_CHANCES)] = rng.random()
    levels = {f.bias: _level(f, x) for f, x in zip(FAULTS, strengths, strict=True) if not np.isnan(x)}
    if rng.random() < 0.3:
        levels.setdefault("colour_temperature", rng.uniform(-2200, 3600))  # White balance is never exact.
    if levels.get("blur", 0) > 12 and rng.random() < 0.7:
        return _blurred_with_surroundings(image, levels, rng), strengths
    if len(levels) == 1 and rng.random() < 0.3:  # The plain biases are one more kind of camera.
        ((name, level),) = levels.items()
        return BIASES[name]().apply(image, level), strengths
    return rounded(
        through_camera(image.astype(np.float32), sensor_faults(levels, rng) | levels, rng)
    ), strengths


def _blurred_with_surroundings(image: np.ndarray, levels: Faults, rng: np.random.Generator) -> np.ndarray:
    """A strong blur brings in light from beyond the square, which changes its spectrum a lot."""
    side, margin = len(image), len(image) // 8
    larger = cv2.resize(image, (side + 2 * margin,) * 2).astype(np.float32)
    lengths = {
        f.bias: levels[f.bias] * side / len(larger) for f in FAULTS if f.is_length and f.bias in levels
    }
    if rng.random() < 0.4:
        larger = BIASES["blur"]().degrade(larger, lengths.pop("blur"))
    others = {name: level for name, level in levels.items() if name != "blur"}
    degraded = through_camera(larger, sensor_faults(levels, rng) | others | lengths, rng)
    top, left = rng.choice([0, margin, margin], 2)
    return rounded(degraded[top : top + side, left : left + side])


def _level(fault: Fault, strength: float) -> float:
    """Strength is logarithmic, so that a weak fault is found to the same share as a strong one."""
    return fault.weakest * (fault.strongest / fault.weakest) ** float(strength)


def _reported(fault: Fault, strength: float, narrowness: float) -> float:
    level = _level(fault, np.clip(strength, 0, 1)) * (narrowness if fault.is_length else 1)
    return float(f"{level:.3g}")


def _narrowness(image: np.ndarray) -> float:
    """Turns thousandths of the central square into thousandths of the longer side."""
    return min(image.shape[:2]) / max(image.shape[:2])
