"""Finding the grid of a layer's output by how it answers to changes in the grid before it.

The input is disturbed by some noise, and then by that noise times each cell's row number, column number and a
random sign. For each output position, the ratio of the answers is the mean row and column that it listens to.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from dcam.graph.grid import Grid, Span

Layers = Callable[[tf.Tensor], tf.Tensor]
_DISTURBANCE = 0.05  # As a share of the input's size.
_NUMBERS_TO_AVERAGE, _MOST_ROUNDS = 100_000, 12
# How well a position's place in the tensor must correlate with the place that it listens to.
_SURE, _LIKELY = 0.9, 0.6
_MOST_OTHER_TOKENS = 16


def measured_grid(layers: Layers, source: tf.Tensor, grid: Grid) -> Grid | None:
    """The grid of `layers(source)`, or None if its positions are not arranged as the picture's are."""
    answers = _answers(layers, source, grid)
    shape = answers.shape[1:]
    keeps_shape = shape == grid.shape(grid.channels((0, *shape)))
    by_position = {first: answers.sum(axis=1 if first else -1).reshape(4, -1) for first in (False, True)}

    def by_cell(layout: Grid) -> np.ndarray:
        return by_position[layout.channels_first][:, _cells(layout)]

    if keeps_shape and _hears_itself(by_cell(grid), grid):
        return grid
    # The commonest case is tried first, because a sequence of tokens can be laid out in thousands of ways.
    unchanged = [dataclasses.replace(grid, is_transposed=False)] * keeps_shape
    for layouts, least in (
        (unchanged, _SURE),
        (_layouts(shape, grid), _SURE),
        (_shrunk(shape, grid), _LIKELY),
    ):
        fits = [
            fit for each in layouts if (fit := _fit(by_cell(each), each, grid)) and fit.correlation >= least
        ]
        if fits:
            surest = max(fit.correlation for fit in fits)
            close = (fit for fit in fits if fit.correlation > surest - 0.01)
            best = max(close, key=lambda fit: math.prod(fit.layout.size))
            return _placed(best, grid, functools.partial(_pads, layers, source, best.layout))
    # Each cell of a tiny grid hears all the others alike, and a layer that is switched off hears none.
    return grid if keeps_shape and (max(grid.size) <= 3 or not answers.any()) else None


def _answers(layers: Layers, source: tf.Tensor, grid: Grid) -> np.ndarray:
    """(4, *output): each output's answer to noise, times its answers to that noise in four patterns."""
    ramps = np.zeros((4, *grid.shape(1)), np.float32)
    rows, columns = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in grid.size), indexing="ij")
    for ramp, values in zip(ramps, (np.ones(grid.size), rows, columns, _signs(grid)), strict=True):
        ramp.reshape(-1)[_cells(grid)] = values.ravel()

    def run(inputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(tf.cast(layers(tf.cast(inputs, source.dtype)), tf.float64))

    inputs, rng = np.nan_to_num(tf.cast(source, tf.float32)), np.random.default_rng(0)
    base, size = run(inputs), _DISTURBANCE * np.sqrt(_by_photo(inputs**2))
    sums = np.zeros((4, *base.shape[1:]))
    for _ in range(min(_MOST_ROUNDS, math.ceil(_NUMBERS_TO_AVERAGE / base.size))):
        noise = size * rng.standard_normal(inputs.shape, np.float32)
        changes = np.stack([run(inputs + noise * ramp) - base for ramp in ramps])
        sums += (changes * (changes[0] / (_by_photo(changes[0] ** 2) + 1e-300))).sum(axis=1)
    return sums


def _signs(grid: Grid) -> np.ndarray:
    return np.random.default_rng(0).permutation(math.prod(grid.size)) % 2 - 0.5


def _hears_itself(answers: np.ndarray, grid: Grid) -> bool:
    """Whether each cell follows its own random sign. That shows even where attention drowns out the ramps."""
    total, *_, signed = answers
    if not (total > 0).all() or not np.ptp(signed / total):
        return False
    return bool(np.corrcoef(signed / total, _signs(grid))[0, 1] > max(0.4, 3.5 / math.sqrt(total.size)))


def _by_photo(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=tuple(range(1, values.ndim)), keepdims=True)


def _cells(layout: Grid) -> slice:
    first = layout.tokens[0] if layout.tokens else 0
    return slice(first, first + math.prod(layout.size))


def _layouts(shape: tuple[int, ...], source: Grid) -> Iterator[Grid]:
    """Every way to read a shape as a grid. `is_transposed` here means: relative to the source's axes."""
    for channels_first, is_transposed in itertools.product((False, True), repeat=2):
        positions, thinnest = shape[1:] if channels_first else shape[:-1], min(2, *source.size)
        if len(positions) == 2 and min(positions) >= thinnest and max(positions) > 1:
            yield Grid(
                (positions[0], positions[1]), is_transposed=is_transposed, channels_first=channels_first
            )
        for others in range(min(_MOST_OTHER_TOKENS, positions[0] - 4) + 1) if len(positions) == 1 else ():
            cells = positions[0] - others
            for rows, before in itertools.product(range(2, cells // 2 + 1), {0, min(1, others), others}):
                if cells % rows == 0 and others <= 2 * cells:
                    tokens = (before, others - before)
                    yield Grid((rows, cells // rows), source.spans, is_transposed, channels_first, tokens)


def _shrunk(shape: tuple[int, ...], source: Grid) -> Iterator[Grid]:
    """The layout after many convolutions, whose cells hear so much that their places are vague."""
    if len(shape) == 3 and not source.tokens:
        rows, columns = shape[1:] if source.channels_first else shape[:2]
        if 1 < rows <= source.size[0] and 1 < columns <= source.size[1]:
            yield Grid((rows, columns), channels_first=source.channels_first)


@dataclasses.dataclass(frozen=True)
class _Fit:
    """How well a layout explains the answers."""

    layout: Grid
    correlation: float
    lines: list[tuple[float, float]]
    """For each axis, the step between cells and the middle of the grid, both in the source's cells."""
    all_answer: bool


def _fit(answers: np.ndarray, layout: Grid, source: Grid) -> _Fit | None:
    """Fits a straight line along each axis to the places that the cells listen to."""
    total, *moments = answers
    # Padding does not answer, and nor does a class token that has just been added.
    heard = total > 1e-9 * total.max()
    if heard.sum() < 2 or (layout.tokens and not heard.all()):
        return None
    lines, correlations = [], []
    for axis, numbers in enumerate(np.indices(layout.size).reshape(2, -1)[:, heard]):
        along = axis ^ layout.is_transposed
        places = (moments[along][heard] / total[heard] + 0.5) * source.size[along]
        if layout.size[axis] == source.size[along] == 1:
            lines.append((1.0, 0.5))
            continue
        if not np.ptp(numbers) or np.ptp(places) < 0.05 * source.size[along]:
            return None
        step, middle = np.polyfit(numbers - (layout.size[axis] - 1) / 2, places, 1)
        lines.append((float(step), float(middle)))
        correlations.append(abs(np.corrcoef(numbers, places)[0, 1]))
    return _Fit(layout, min(correlations), lines, bool(heard.all()))


def _placed(fit: _Fit, source: Grid, pads: Callable[[], bool]) -> Grid:
    spans: list[Span] = []
    for axis, (cells, (step, middle)) in enumerate(zip(fit.layout.size, fit.lines, strict=True)):
        along, stride = axis ^ fit.layout.is_transposed, abs(step)
        length, is_whole = source.size[along], abs(stride - round(stride)) < 0.15 * round(stride)
        stride = round(stride) if is_whole else stride
        is_resized = abs(cells * abs(step) - length) < 0.5
        covers = is_resized or (is_whole and math.ceil(length / stride) == cells)
        # Padding pulls the outer cells inwards, so the measured step of a deep, padded stack is too short.
        halvings = {math.ceil(length / 2**count) for count in range(10)}
        # Attention pulls all cells inwards. A crop does too, but its fit is exact.
        covers |= (
            length % cells == 0 and fit.correlation < 0.995 and bool(fit.layout.tokens or cells == length)
        )
        if covers or (fit.all_answer and cells in halvings and pads()):
            middle, stride = length / 2, length / cells
        half = math.copysign(cells * stride / 2, step)
        spans.append(source.span_of(along, middle - half, middle + half))
    is_transposed = source.is_transposed ^ fit.layout.is_transposed
    return dataclasses.replace(fit.layout, spans=(spans[0], spans[1]), is_transposed=is_transposed)


def _pads(layers: Layers, source: tf.Tensor, layout: Grid) -> bool:
    """Whether an even input gives an uneven output, which it cannot do without padding."""
    even = tf.ones_like(source) * tf.cast(_by_photo(np.abs(tf.cast(source, tf.float32))), source.dtype)
    cells = np.asarray(tf.cast(layout.upright(layers(even)), tf.float32))
    return bool(np.ptp(cells, axis=(1, 2)).max() > 0.01 * np.abs(cells).max())
