"""How a tensor lies over the picture: which axes are rows and columns, and which part of it they cover."""

import dataclasses
import math
from typing import Any

import cv2
import keras
import numpy as np

from dcam.data.feeding import WHOLE, Box

Span = tuple[float, float]
# A padded, strided convolution shifts its grid by up to half a cell. Like other tools, dcam ignores that.
_IGNORED_SHIFT = 0.6


@dataclasses.dataclass(frozen=True)
class Grid:
    """The cells of a tensor, with their two axes in the order in which the tensor stores them."""

    size: tuple[int, int]
    spans: tuple[Span, Span] = ((0.0, 1.0), (0.0, 1.0))
    """Where in the picture each axis starts and ends. A mirrored axis ends before it starts."""
    is_transposed: bool = False
    """Whether the first axis runs across the picture."""
    channels_first: bool = False
    tokens: tuple[int, int] | None = None
    """If the cells lie along one axis: how many other tokens, such as a class token, precede and follow."""

    def shape(self, channels: int) -> tuple[int, ...]:
        """The tensor's shape, without the batch."""
        positions = (math.prod(self.size) + sum(self.tokens),) if self.tokens else self.size
        return (channels, *positions) if self.channels_first else (*positions, channels)

    def channels(self, shape: tuple[int, ...]) -> int:
        return shape[1 if self.channels_first else -1]

    def upright(self, tensor: Any) -> Any:
        """(N, rows, columns, channels), the right way up. It adds only stock operations to a Keras graph."""
        channels = self.channels(tensor.shape)
        if self.channels_first:
            tensor = keras.ops.moveaxis(tensor, 1, -1)
        if self.tokens:
            cells = tensor[:, self.tokens[0] : self.tokens[0] + math.prod(self.size)]
            tensor = keras.ops.reshape(cells, (-1, *self.size, channels))
        for axis, (start, end) in enumerate(self.spans, 1):
            if end < start:
                tensor = keras.ops.flip(tensor, axis)
        return keras.ops.swapaxes(tensor, 1, 2) if self.is_transposed else tensor

    @property
    def layout(self) -> "Grid":
        """This grid, with nothing left of its spans but the direction in which each axis runs."""
        first, second = ((0.0, math.copysign(1, end - start)) for start, end in self.spans)
        return dataclasses.replace(self, spans=(first, second))

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.is_transposed else self.size

    @property
    def box(self) -> Box:
        edges = []
        for cells, (start, end) in zip(self.size, map(sorted, self.spans), strict=True):
            is_whole = abs(end - start - 1) < 0.01 and abs(start) < _IGNORED_SHIFT / cells
            edges.append((0.0, 1.0) if is_whole else (round(start, 3) + 0.0, round(end, 3)))
        (top, bottom), (left, right) = edges[::-1] if self.is_transposed else edges
        return top, left, bottom, right

    def span_of(self, axis: int, start: float, end: float) -> Span:
        """The part of the picture between two places along an axis, which are counted in cells."""
        first, last = self.spans[axis]
        return first + (last - first) * start / self.size[axis], first + (last - first) * end / self.size[
            axis
        ]


def placed(cam: np.ndarray, size: Any, box: Box, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A map on the pixels of a picture of that height and width. Outside its box, it fades to zero."""
    height, width = size[:2]
    if box == WHOLE:
        return cv2.resize(cam, (width, height), interpolation=interpolation)
    top, left, bottom, right = np.multiply(box, (height, width, height, width))
    across, down = (right - left) / cam.shape[1], (bottom - top) / cam.shape[0]
    matrix = np.array([[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]])
    return cv2.warpAffine(cam, matrix, (width, height), flags=interpolation)


def all_placed(cams: np.ndarray, size: Any, box: Box) -> np.ndarray:
    """`placed` for a batch of maps, which may be empty."""
    return np.array([placed(cam, size, box) for cam in cams], np.float32).reshape(-1, *size[:2])


def covering(cams: np.ndarray, size: Any, box: Box) -> np.ndarray:
    """Maps that a resize puts in the right place: these if they cover the picture, else ones of `size`."""
    return cams if box == WHOLE else all_placed(cams, size, box)
