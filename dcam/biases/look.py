"""Giving a clean photo the look of a real camera's frame, whatever made that look."""

import cv2
import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SMALL = 32


def restyled(image: np.ndarray, frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The frame's glow, with the frame's own details rearranged so that they rank as the photo's do."""
    frame, cells = cv2.resize(frame.astype(np.float32), image.shape[1::-1]), rng.uniform(8, 24)
    glow = _glow(frame, cells)
    ours, theirs = (image - _glow(image, cells)).reshape(-1, 3), (frame - glow).reshape(-1, 3)
    ours[np.argsort(ours @ _LUMA)] = theirs[np.argsort(theirs @ _LUMA)]
    return glow + ours.reshape(image.shape) * np.float32(rng.uniform(0.8, 1.6))


def _glow(image: np.ndarray, cells: float) -> np.ndarray:
    small = cv2.resize(image, (_SMALL, _SMALL), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), _SMALL / cells, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
