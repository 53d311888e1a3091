"""Whether a map lies on the object: the pointing game (Zhang et al. 2018), and the map's share there."""

import dataclasses
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from dcam import metrics
from dcam.data.dataset import Photos
from dcam.data.example import Example
from dcam.data.feeding import Box
from dcam.data.images import frame_of

METRICS = ("pointing", "box_share")
TOLERANCE = 0.03
"""How near a peak must be to the object, as a share of the photo's longer side."""
_ANY_LABEL = 255


class Region(NamedTuple):
    """The rectangles of a grid that an object fills. For a mask those are its pixels."""

    rows: np.ndarray
    columns: np.ndarray
    """The grid's edges, as shares of the photo."""
    inside: np.ndarray

    @classmethod
    def of(cls, example: Example, slot: int) -> "Region | None":
        """The object of the photo's label in that place, if it is marked."""
        if example.mask:
            numbers = np.asarray(Image.open(io.BytesIO(example.mask)).convert("L"))
            inside = (numbers == slot + 1) | (numbers == _ANY_LABEL)
            rows, columns = (np.linspace(0, 1, side + 1) for side in inside.shape)
            return cls(rows, columns, inside) if inside.any() else None
        if not (boxes := [box for label, box in example.boxes if label == example.labels[slot]]):
            return None
        rows, columns = (np.unique(np.array(boxes)[:, axis::2]) for axis in (0, 1))
        inside = np.zeros((len(rows) - 1, len(columns) - 1), bool)
        for box in boxes:
            inside[slice(*np.searchsorted(rows, box[::2])), slice(*np.searchsorted(columns, box[1::2]))] = (
                True
            )
        return cls(rows, columns, inside)

    def coverage(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The share of each cell between those edges that the object fills."""
        return _overlaps(rows, self.rows) @ self.inside @ _overlaps(columns, self.columns).T

    def is_near(self, ys: np.ndarray, xs: np.ndarray, sides: tuple[int, int]) -> np.ndarray:
        """For each of those rows and columns, whether that point is within the tolerance of the object."""
        down = np.square(_gaps(ys, self.rows) * sides[0] / max(sides) / TOLERANCE)
        across = np.square(_gaps(xs, self.columns) * sides[1] / max(sides) / TOLERANCE)
        near = (np.where(self.inside[gaps <= 1], gaps[gaps <= 1, None], np.inf) for gaps in down)
        nearest = np.array([each.min(axis=0, initial=np.inf) for each in near])
        return (nearest[:, None] + across <= 1).any(axis=2)


def _overlaps(cells: np.ndarray, edges: np.ndarray) -> np.ndarray:
    shared = np.minimum(cells[1:, None], edges[1:]) - np.maximum(cells[:-1, None], edges[:-1])
    return shared.clip(0) / np.diff(cells)[:, None]


def _gaps(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.maximum(edges[:-1] - points[:, None], points[:, None] - edges[1:]).clip(0)


@dataclasses.dataclass(frozen=True)
class Objects:
    """How the object of each photo's each label lies under the cells of a map. Arrays start (N, labels)."""

    is_marked: np.ndarray
    coverage: np.ndarray
    is_near: np.ndarray
    is_central: np.ndarray

    @classmethod
    def of(cls, photos: Photos, cam_size: tuple[int, int], cam_box: Box) -> "Objects | None":
        """None if no photo has a box or a mask."""
        flat, cells = photos.labels.shape, (*photos.labels.shape, *cam_size)
        found = cls(np.zeros(flat, bool), np.zeros(cells, np.float32), np.zeros(cells, bool), np.zeros(flat))
        for position in range(len(photos)):
            example = photos.stored(position)
            if not (example.mask or example.boxes) or not (frame := frame_of(io.BytesIO(example.image))):
                continue
            top, left, bottom, right = photos.feeding.box_in_photo(cam_box, frame[0], photos.size)
            rows, columns = (
                np.linspace(top, bottom, cam_size[0] + 1),
                np.linspace(left, right, cam_size[1] + 1),
            )
            # The photo's own centre follows those of the cells.
            ys, xs = (np.r_[(edges[1:] + edges[:-1]) / 2, 0.5] for edges in (rows, columns))
            for slot in np.flatnonzero(photos.labels[position] >= 0).tolist():
                if region := Region.of(example, slot):
                    near, place = region.is_near(ys, xs, frame[0]), (position, slot)
                    found.is_marked[place], found.is_central[place] = True, near[-1, -1]
                    found.coverage[place], found.is_near[place] = (
                        region.coverage(rows, columns),
                        near[:-1, :-1],
                    )
        return found if found.is_marked.any() else None

    def scores(self, cams: np.ndarray) -> dict[str, np.ndarray]:
        """(N, labels), NaN where nothing is marked. A map's peak is its highest cell's centre."""
        cams = np.broadcast_to(cams, self.coverage.shape).reshape(*self.is_marked.shape, -1)
        peaks, totals = cams.argmax(axis=2)[..., None], cams.sum(axis=2)
        hits = np.take_along_axis(self.is_near.reshape(cams.shape), peaks, axis=2)[..., 0] & (totals > 0)
        return self._marked(hits, (cams * self.coverage.reshape(cams.shape)).sum(axis=2) / totals.clip(1e-30))

    def blind_scores(self) -> dict[str, np.ndarray]:
        """Those of maps that never look at the photo: one that points at its centre, and an even one."""
        return self._marked(self.is_central, self.coverage.mean(axis=(2, 3)))

    def by_photo(self, scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: metrics.over_labels(each, self.is_marked - 1) for name, each in scores.items()}

    def _marked(self, *values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.where(self.is_marked, x, np.nan) for name, x in zip(METRICS, values, strict=True)}
