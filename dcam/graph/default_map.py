"""The layer and method that the commands use for a user's model, so that its map shows something."""

import dataclasses
import math

import numpy as np

from dcam.graph.graph import Graph, Value
from dcam.graph.grid import Grid
from dcam.graph.mapped_layer import LayerFinder, MappedLayer

LAST = "last"
"""As `cam_layer`, the last grid however coarse it is, as in `grad_cam`."""
# The least cells a side, and share of the picture's side, of a last grid that is kept and of a replacement.
_KEPT, _REPLACEMENT = (3, 0.7), (4, 0.8)
# It weighs each cell by its own gradient, so it suits earlier layers and heads that tell cells apart.
_CELL_BY_CELL = "layercam"


@dataclasses.dataclass(frozen=True)
class MapChoice:
    layer: MappedLayer
    method: str
    reason: str = ""
    """Why that is not Grad-CAM of the last grid, unless the user chose it."""


def choose_map(graph: Graph, finder: LayerFinder, cam_layer: str | None, method: str | None) -> MapChoice:
    is_last = cam_layer is None or (cam_layer == LAST and not graph.named(LAST))
    layer = last = finder.choose(None if is_last else cam_layer, "cam_layer")
    if not is_last:
        return MapChoice(layer, method or "gradcam")
    earlier = [value for value in finder.learned if value in finder.separators]
    if cam_layer is None and last.value in earlier and not last.grid.tokens:
        first = finder.grids[earlier[0]]  # A model may crop its picture, and no layer then covers all of it.
        if not _shows_enough(last.grid, first, *_KEPT):
            finer = [x for x in earlier if _shows_enough(finder.grids[x], first, *_REPLACEMENT)]
            layer = MappedLayer(finer[-1], finder.grids[finer[-1]]) if finer else last
    if layer is not last:
        return MapChoice(layer, method or _CELL_BY_CELL, f"the last grid, {last}, shows too little")
    if method is None and not last.grid.tokens and _is_flattened(graph, last.value):
        return MapChoice(
            layer, _CELL_BY_CELL, "the head flattens the grid, so Grad-CAM's mean gradient cancels"
        )
    return MapChoice(layer, method or "gradcam")


def _shows_enough(grid: Grid, first: Grid, cells: int, share: float) -> bool:
    own, most = (np.diff(np.clip(each.box, 0, 1).reshape(2, 2), axis=0) for each in (grid, first))
    return min(grid.size) >= cells and bool((own >= share * most).all())


def _is_flattened(graph: Graph, value: Value) -> bool:
    """Whether the head lays all the cells out in one vector, rather than pooling them."""
    vectors = (x for step in graph.downstream(value) for x in step.outputs if len(x.shape) == 2)
    return any(each.shape[1] == math.prod(value.shape[1:]) for each in vectors)
