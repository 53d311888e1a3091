"""Following the picture's grid through a graph. A tensor's rank does not show whether it is such a grid."""

import dataclasses
from typing import Any

from keras import layers

from dcam.graph.graph import Graph, Step, Value
from dcam.graph.grid import Grid
from dcam.graph.grid_measuring import measured_grid
from dcam.graph.samples import Samples

# What these stock layers do to a grid is known, which saves measuring most steps of most models.
_CELL_BY_CELL = (
    *(layers.Activation, layers.ReLU, layers.LeakyReLU, layers.PReLU, layers.ELU, layers.Identity),
    *(layers.BatchNormalization, layers.LayerNormalization, layers.GroupNormalization, layers.Normalization),
    *(layers.Add, layers.Average, layers.Multiply, layers.Concatenate, layers.Rescaling, layers.Dropout),
)
_ALONG_THE_LAST_AXIS = (layers.Dense, layers.MultiHeadAttention)
_WINDOWS = (
    *(layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D),
    *(layers.MaxPooling2D, layers.AveragePooling2D),
)
# Cutting a picture into patches may take a few steps whose outputs are no grids.
_LONGEST_DETOUR = 6


def picture_grid(shape: tuple[int, ...]) -> Grid:
    """A batch of pictures has its channels first if that axis is much the shorter."""
    channels_first = shape[1] < shape[3] and (shape[1] <= 4 < shape[3] or shape[2] == shape[3])
    return Grid(
        (shape[2], shape[3]) if channels_first else (shape[1], shape[2]), channels_first=channels_first
    )


def follow_grid(graph: Graph, samples: Samples) -> dict[Value, Grid]:
    """The values that are grids over the picture, in order. The picture is the first value with four axes."""
    from_image = [graph.input, *(value for step in graph.downstream(graph.input) for value in step.outputs)]
    picture = next((value for value in from_image if len(value.shape) == 4), None)
    if picture is None:
        return {}
    return _Follower(graph, samples).grids(picture)


class _Follower:
    def __init__(self, graph: Graph, samples: Samples) -> None:
        self._graph, self._samples = graph, samples
        self._made_by = {value: step for step in graph.steps for value in step.outputs}

    def grids(self, picture: Value) -> dict[Value, Grid]:
        found = {picture: picture_grid(picture.shape)}
        for step in self._graph.downstream(picture):
            for value in step.outputs:
                if len(value.shape) in (3, 4) and (grid := self._next(step, value, found)):
                    found[value] = grid
        return found

    def _next(self, step: Step, value: Value, found: dict[Value, Grid]) -> Grid | None:
        shape, kind = value.shape, type(step.operation)
        sources = [each for each in step.inputs if each in found]
        if sum(side > 1 for side in shape[1:]) < 2:  # It is a vector, as after global pooling.
            return None
        layouts = {found[each].layout for each in sources}
        if len(layouts) == 1:
            grid = found[sources[0]]
            is_known = kind in _CELL_BY_CELL or (kind in _ALONG_THE_LAST_AXIS and not grid.channels_first)
            if kind is layers.MultiHeadAttention:  # Its first output follows its first input, the queries.
                is_known &= step.inputs[0] is sources[0] and value is step.outputs[0]
            if is_known and shape[1:] == grid.shape(grid.channels(shape)):
                return grid
            if kind in _WINDOWS and step.operation.data_format == _data_format(grid):
                return _after_window(step.operation, grid, shape)
            if kind is layers.ZeroPadding2D and step.operation.data_format == _data_format(grid):
                return _after_padding(step.operation.padding, grid)
        elif layouts and kind in _CELL_BY_CELL and len({found[each].size for each in sources}) == 1:
            return None  # It merges cells from different places.
        return self._measured(step, value, found)

    def _measured(self, step: Step, value: Value, found: dict[Value, Grid]) -> Grid | None:
        steps = [step]
        while not (sources := [each for each in steps[0].inputs if each in found]):
            inputs = set(steps[0].inputs)
            if len(steps) == _LONGEST_DETOUR or len(inputs) != 1 or not inputs <= self._made_by.keys():
                return None
            steps.insert(0, self._made_by[inputs.pop()])
        source = min(sources, key=list(found).index)  # In a residual block, this is the skip connection.
        if self._samples[value].shape[0] != 2:  # Windows or tiles have been moved into the batch.
            return None

        def run(tensor: Any) -> Any:
            return self._samples.with_changes(steps, {source: tensor})[value]

        return measured_grid(run, self._samples[source], found[source])


def _data_format(grid: Grid) -> str:
    return "channels_first" if grid.channels_first else "channels_last"


def _after_padding(padding: Any, grid: Grid) -> Grid:
    (top, bottom), (left, right) = padding
    rows, columns = grid.size
    spans = grid.span_of(0, -top, rows + bottom), grid.span_of(1, -left, columns + right)
    return dataclasses.replace(grid, size=(top + rows + bottom, left + columns + right), spans=spans)


def _after_window(layer: Any, grid: Grid, shape: tuple[int, ...]) -> Grid | None:
    """Without padding, a convolution or pooling loses the edges that its window cannot be centred on."""
    size = shape[2:] if grid.channels_first else shape[1:3]
    spans = list(grid.spans)
    for axis in (0, 1) if layer.padding == "valid" else ():
        window = (layer.kernel_size if hasattr(layer, "kernel_size") else layer.pool_size)[axis]
        reach, stride = (window - 1) * getattr(layer, "dilation_rate", (1, 1))[axis] + 1, layer.strides[axis]
        start = (reach - stride) / 2
        spans[axis] = grid.span_of(axis, start, start + stride * size[axis])
    return dataclasses.replace(grid, size=size, spans=tuple(spans)) if max(size) > 1 else None  # type: ignore[arg-type]
