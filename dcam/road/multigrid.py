"""Solves for the removed pixels: conjugate gradients, with a multigrid V-cycle as preconditioner.

Each removed pixel is the weighted mean of its neighbours: 2 for a direct one, 1 for a diagonal one. With D
the sum of a pixel's weights, `(D - W) x = b` is symmetric positive definite as long as one pixel is kept.

A grid is one flat array with a border of zeros, whose rows share their border column. So any size works, no
loop tests for an edge, and the compiler vectorises each. Indices are unsigned for the same reason. A coarse
cell joins 2×2 finer ones, down to a single cell. It is tied to its four neighbours, and leaks to kept pixels.
"""

from typing import Any

import numba
import numpy as np
from numpy import float32 as f4
from numpy import uint64 as u8

_TOLERANCE = f4(1e-4)  # Of the estimated error of any pixel, and of the last step.
_MOST_ROUNDS = 500
_FINE_DAMPING, _COARSE_DAMPING = f4(0.95), f4(0.85)
# The conductance of a direct and two diagonal weights, and that of a coarse cell's own inside.
_EDGE, _INSIDE = f4(4), f4(24)
_ONE, _TWO, _ZERO = u8(1), u8(2), f4(0)

_compiled: Any = numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
_inlined: Any = numba.njit(nogil=True, fastmath=True, inline="always", error_model="numpy")
Array = np.ndarray


@_inlined
def _around(x: Array, i: Any, s: Any) -> Any:
    direct = x[i - _ONE] + x[i + _ONE] + x[i - s] + x[i + s]
    return direct + direct + x[i - s - _ONE] + x[i - s + _ONE] + x[i + s - _ONE] + x[i + s + _ONE]


@_inlined
def _tied(x: Array, east: Array, south: Array, i: Any, s: Any) -> Any:
    return (
        east[i] * x[i + _ONE] + east[i - _ONE] * x[i - _ONE] + south[i] * x[i + s] + south[i - s] * x[i - s]
    )


@_inlined
def _cells(grid: Array) -> tuple[Any, Any, Any]:
    """A grid is (offset, height, width). This is its first cell, the one past its last, and its stride."""
    stride = grid[2] + _ONE
    return grid[0] + stride + _ONE, grid[0] + (grid[1] + _ONE) * stride, stride


@_compiled
def _grids(height: int, width: int) -> tuple[Array, int]:
    grids, offset, count = np.zeros((64, 3), u8), 0, 0
    while count < 2 or grids[count - 1, 1] * grids[count - 1, 2] > 1:
        grids[count, 0], grids[count, 1], grids[count, 2] = offset, height, width
        offset += (height + 2) * (width + 1) + 1
        height, width, count = (height + 1) // 2, (width + 1) // 2, count + 1
    return grids[:count], offset


@_compiled
def _restrict(source: Array, fine: Array, target: Array, coarse: Array) -> None:
    (first, _, s), (start, _, stride) = _cells(fine), _cells(coarse)
    for y in range(coarse[1]):
        row, out = first + _TWO * u8(y) * s, start + u8(y) * stride
        for x in range(coarse[2]):
            i = row + _TWO * u8(x)
            target[out + u8(x)] = source[i] + source[i + _ONE] + source[i + s] + source[i + s + _ONE]


@_compiled
def _prolong(source: Array, coarse: Array, target: Array, fine: Array, diagonal: Array) -> None:
    (first, _, s), (start, _, stride) = _cells(fine), _cells(coarse)
    for y in range(fine[1]):
        row, above = first + u8(y) * s, start + (u8(y) >> _ONE) * stride
        for x in range(coarse[2]):
            i, value = row + _TWO * u8(x), source[above + u8(x)]
            target[i] += value * f4(diagonal[i] > 0)
            target[i + _ONE] += value * f4(diagonal[i + _ONE] > 0)


@_compiled
def _set_up(removed: Array, kept: Array, grids: Array, system: Array) -> None:
    diagonal, damped, east, south, leak = system[0], system[1], system[2], system[3], system[4]
    first, last, s = _cells(grids[0])
    for i in range(first, last):
        leak[i] = removed[i] * _around(kept, i, s)
    for i in range(first, last):
        diagonal[i] = removed[i] * _around(removed, i, s) + leak[i]
    for i in range(first, last):
        east[i], south[i] = _EDGE * removed[i] * removed[i + _ONE], _EDGE * removed[i] * removed[i + s]
        damped[i] = _FINE_DAMPING * removed[i] / max(diagonal[i], f4(1))
    for level in range(1, len(grids)):
        (first, _, s), (start, end, stride) = _cells(grids[level - 1]), _cells(grids[level])
        _restrict(leak, grids[level - 1], leak, grids[level])
        for y in range(grids[level, 1]):
            for x in range(grids[level, 2]):
                i, j = first + _TWO * (u8(y) * s + u8(x)), start + u8(y) * stride + u8(x)
                # Two ties side by side, over twice the distance.
                east[j] = f4(0.5) * (east[i + _ONE] + east[i + s + _ONE])
                south[j] = f4(0.5) * (south[i + s] + south[i + s + _ONE])
        damping = f4(1) if level == len(grids) - 1 else _COARSE_DAMPING
        for j in range(start, end):
            leak[j] /= f4(1) + leak[j] / _INSIDE
            diagonal[j] = leak[j] + east[j] + east[j - _ONE] + south[j] + south[j - stride]
            damped[j] = damping / diagonal[j] if diagonal[j] > 0 else _ZERO


@_compiled
def _correct(grids: Array, system: Array, rest: Array, below: Array, guess: Array, spare: Array) -> None:
    """Solves the coarse grids for the finest's `rest`, and adds the answer to its `guess`."""
    diagonal, damped, east, south = system[0], system[1], system[2], system[3]
    for level in range(1, len(grids)):
        _restrict(rest, grids[level - 1], below, grids[level])
        first, last, s = _cells(grids[level])
        for i in range(first, last):
            guess[i] = damped[i] * below[i]
        for i in range(first, last):
            rest[i] = below[i] - diagonal[i] * guess[i] + _tied(guess, east, south, i, s)
    for level in range(len(grids) - 1, 0, -1):
        first, last, s = _cells(grids[level])
        for i in range(first, last):
            spare[i] = guess[i] + damped[i] * (
                below[i] - diagonal[i] * guess[i] + _tied(guess, east, south, i, s)
            )
        _prolong(spare, grids[level], guess, grids[level - 1], diagonal)


@_compiled
def _solve(known: Array, removed: Array, grids: Array, system: Array, work: Array) -> None:
    """Leaves one channel's answer in `work[0]`."""
    diagonal, damped = system[0], system[1]
    x, residual, direction, guess, rest = work[0], work[1], work[2], work[3], work[4]
    first, last, s = _cells(grids[0])
    for i in range(first, last):
        residual[i] = removed[i] * _around(known, i, s)
    for i in range(first, last):
        x[i], direction[i], guess[i] = _ZERO, _ZERO, damped[i] * residual[i]
    before, far = f4(1), 0
    for _ in range(_MOST_ROUNDS):
        for i in range(first, last):  # The sweep's own pixel cancels, but for the damping.
            rest[i] = (f4(1) - _FINE_DAMPING) * residual[i] + removed[i] * _around(guess, i, s)
        _correct(grids, system, rest, work[5], guess, work[6])
        size, large = _ZERO, np.int32(0)
        for i in range(first, last):
            error = (f4(1) - _FINE_DAMPING) * guess[i] + damped[i] * (residual[i] + _around(guess, i, s))
            rest[i] = error
            size += error * residual[i]
            large = np.int32(large + np.int32(abs(error) > _TOLERANCE))
        if size <= 0 or not (large or far):
            break
        carry, before, curvature = size / before, size, _ZERO
        for i in range(first, last):
            direction[i] = rest[i] + carry * direction[i]
        for i in range(first, last):
            change = diagonal[i] * direction[i] - removed[i] * _around(direction, i, s)
            rest[i] = change
            curvature += change * direction[i]
        step = size / curvature
        for i in range(first, last):
            x[i] += step * direction[i]
            residual[i] -= step * rest[i]
            guess[i] = damped[i] * residual[i]
        # With very few pixels kept, the cycle underrates the error. A long step betrays that.
        far = int(step > 2 and large > 0)


@_compiled
def fill(images: Array, keep: Array, noise: Array) -> None:
    """Overwrites the removed pixels of (N, H, W, C) float32. `noise` has a value for each, or is empty."""
    count, height, width, channels = images.shape
    grids, size = _grids(height, width)
    system, work, planes = np.zeros((5, size), f4), np.zeros((7, size), f4), np.zeros((3, size), f4)
    removed, kept, known, x = planes[0], planes[1], planes[2], work[0]
    (first, _, s), used, depth = _cells(grids[0]), u8(0), u8(channels)
    # Each pixel's place in the grid and in the image: the removed ones first, and the kept from the end.
    places = np.empty(height * width + 1, np.uint32)
    sources = np.empty(height * width + 1, np.uint32)
    pixels = u8(height * width)
    for n in range(count):
        image, mask, gone, here = images[n].reshape(-1), keep[n].reshape(-1), u8(0), u8(0)
        for y in range(height):
            for column in range(width):
                i, p = first + u8(y) * s + u8(column), u8(y * width + column)
                kept[i], removed[i] = f4(mask[p]), f4(1) - f4(mask[p])
                slot = pixels - _ONE - here if mask[p] else gone
                places[slot], sources[slot] = i, p * depth
                here, gone = here + u8(mask[p]), gone + _ONE - u8(mask[p])
        if gone and here:
            _set_up(removed, kept, grids, system)
        known[:], x[:] = 0, 0
        for c in range(depth if gone else u8(0)):
            mean = f4(0.5)
            if here:
                total = 0.0
                for k in range(gone, pixels):
                    total += image[sources[k] + u8(c)]
                mean = f4(total / here)  # Solving for the difference from it keeps float32 exact enough.
                for k in range(gone, pixels):
                    known[places[k]] = image[sources[k] + u8(c)] - mean
                _solve(known, removed, grids, system, work)
            for k in range(gone):
                image[sources[k] + u8(c)] = (
                    mean + x[places[k]] + (noise[used + u8(k)] if len(noise) else _ZERO)
                )
            used += gone
