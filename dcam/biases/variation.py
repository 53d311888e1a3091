"""How clean photos differ between cameras. Whatever tells a fault from no fault must allow for this."""

import cv2
import numpy as np

from dcam.biases.camera_faults import through_camera
from dcam.data.photo_arrays import rounded


def varied(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other cameras' good photos are softer, darker, paler or grey. Returns the photo as one of those."""
    height, width = image.shape[:2]
    if rng.random() < 0.5:
        part = np.maximum(np.multiply((height, width), rng.uniform(0.45, 1)).astype(int), 1)
        top, left = rng.integers(0, np.subtract((height, width), part) + 1)
        part_of = image[top : top + part[0], left : left + part[1]]
        image = cv2.resize(part_of, (width, height), interpolation=cv2.INTER_CUBIC)
    other: np.ndarray = image.astype(np.float32)
    if rng.random() < 0.25:
        grey = other.mean(axis=2, keepdims=True)
        other = grey + (other - grey) * rng.choice([0, 0.5]).astype(np.float32)
    if rng.random() < 0.4:
        other = 255 * (other / 255) ** rng.uniform(0.7, 1.5) * rng.uniform(0.65, 1)
    if rng.random() < 0.3:
        other += (rng.uniform(60, 220) - other) * rng.uniform(0, 0.5)
    if rng.random() < 0.5:
        other = through_camera(other, {"blur": rng.uniform(0, 3), "motion_blur": rng.uniform(0.1, 10)}, rng)
    return rounded(other)
