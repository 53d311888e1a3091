"""What a real camera does to a photo, one stage after another.

The levels have the units of the biases with the same names. Unlike those, each stage varies in kind from
photo to photo, as real ones do, so that a model cannot learn to undo one formula.
"""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from dcam.biases.bias import in_pixels
from dcam.biases.blur import Blur
from dcam.biases.colour_temperature import ColourTemperature
from dcam.biases.defocus import Defocus
from dcam.biases.jpeg import Jpeg
from dcam.biases.motion_blur import path_kernel
from dcam.biases.noise import Noise
from dcam.data.photo_arrays import rounded

Stage = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
_GAMMA = 2.2


def _haze(image: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """Tinted, unevenly lit, and thicker in some places than in others."""
    size = (image.shape[1] // 4 + 1, image.shape[0] // 4 + 1)

    def field(spread: float) -> np.ndarray:
        octaves = [rng.normal(0, spread * (2 / n) ** 1.2, (n, n)).astype(np.float32) for n in (2, 4, 8, 16)]
        return np.sum([cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in octaves], axis=0)

    left = np.exp(-depth * np.exp(field(rng.uniform(0.05, 0.3))))[..., None]
    tint = 1 + rng.normal(0.04, 0.08) * np.array([-1, 0, 1]) + rng.normal(0, 0.015, 3)
    light = np.float32(rng.uniform(140, 225) * tint) * np.exp(field(rng.uniform(0, 0.12)))[..., None]
    left, veil = (cv2.resize(each, image.shape[1::-1]) for each in (left.repeat(3, 2), light * (1 - left)))
    return image * left + veil


def _shake(image: np.ndarray, length: float, rng: np.random.Generator) -> np.ndarray:
    """The camera follows a curved path at a changing speed, so a point becomes a hook with bright spots."""
    length = in_pixels(image, length)
    points = 4 * int(length) + 16
    kicks = rng.normal(size=(points, 2)).cumsum(axis=0) / np.sqrt(points)
    path = (kicks + rng.normal(0, 0.5, 2)).cumsum(axis=0)
    path = (path - path.mean(axis=0)) * length / np.hypot(*np.ptp(path, axis=0))
    return cv2.filter2D(image, -1, path_kernel(path), borderType=cv2.BORDER_REPLICATE)


def _blur(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian, or a disc of radius 2σ, which has the same spread. No real scene is mirrored outside."""
    margin = int(2 * in_pixels(image, sigma)) + 1
    padded = cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    sigma *= max(image.shape[:2]) / max(padded.shape[:2])
    blurred = Blur().degrade(padded, sigma) if rng.random() < 0.4 else Defocus().degrade(padded, 2 * sigma)
    return blurred[margin:-margin, margin:-margin]


def _exposure(image: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    """Less light, encoded again. sRGB is linear near black, so shadows lose more than a pure power says."""
    strength, values = min(stops / 4, 1), np.arange(256).clip(0.1)[:, None] / 255
    light = np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92) * 2**-stops
    srgb = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, light * 12.92)
    # Each make of camera has its own curve, white balance and black level.
    curve = srgb * (values * 2 ** (-stops / _GAMMA) / srgb) ** rng.uniform(-0.35, 0.45)
    table = 255 * curve * np.exp(rng.normal(0, 0.05 * strength, 3)) - strength * rng.uniform(-0.5, 0.5)
    return cv2.LUT(rounded(image), table.astype(np.float32)[None])


def _noise(image: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    return Noise().degrade(image.clip(0, 255), spread)


STAGES: dict[str, Stage] = {
    "fog": _haze,
    "motion_blur": _shake,
    "blur": _blur,
    "low_light": _exposure,
    "colour_temperature": lambda image, level, _: ColourTemperature().degrade(image, level),
    "noise": _noise,
    "jpeg": lambda image, level, _: Jpeg().degrade(rounded(image), level),
}


def through_camera(image: np.ndarray, faults: Mapping[str, float], rng: np.random.Generator) -> np.ndarray:
    """Applies each fault whose level is not 0, in a camera's order. Both photos are float32 in 0-255."""
    for (name, stage), own_rng in zip(STAGES.items(), rng.spawn(len(STAGES)), strict=True):
        if level := faults.get(name):
            image = stage(image, float(level), own_rng)
    return image
