"""Making a debiasable network out of a copy of the user's classifier."""

import keras
import numpy as np

from dcam.data.feeding import Feeding
from dcam.errors import DcamError
from dcam.feeding.clues import own_resizing
from dcam.feeding.scaling import Scaling
from dcam.graph.class_output import Output
from dcam.graph.classifier import Classifier
from dcam.graph.copying import copy_graph
from dcam.graph.default_map import MapChoice, choose_map
from dcam.graph.graph import Graph, Value
from dcam.graph.mapped_layer import LayerFinder
from dcam.graph.model_inputs import declared_inputs, input_shape
from dcam.io.progress import log
from dcam.models.heads import taped_head
from dcam.models.interface import Interface
from dcam.models.network import Network
from dcam.models.regressor import Regressor


def inspect(
    model: keras.Model, image_size: int | None, output: Output = None, regresses: bool | None = None
) -> Classifier:
    shape = input_shape(model) or (None, None, 3)
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise DcamError(
            f"model {model.name!r} takes {shape}, not RGB or grey images with their channels last"
        )
    size = tuple(side or image_size for side in shape[:2])
    if not image_size and (resizing := own_resizing(model)):
        size = resizing.height, resizing.width
    if not all(size):
        raise DcamError(f"model {model.name!r} takes images of any size; give the one to use as image_size")
    if image_size and size != (image_size, image_size):
        raise DcamError(f"image_size is {image_size}, but model {model.name!r} takes only {shape[:2]}")
    return Classifier(model, np.empty((0, *size, shape[2])), output, regresses)


def interface_of(model: keras.Model, classifier: Classifier) -> Interface:
    name = next((each.name for each in declared_inputs(model)), Interface.input_name)
    channels, resizes = classifier.graph.input.shape[3], bool(own_resizing(model))
    return Interface(classifier.output_shape, classifier.returns, channels, name, resizes)  # type: ignore[arg-type]


def network_from(
    classifier: Classifier,
    activation: str,
    feeding: Feeding,
    cut_layer: str | None,
    cam_layer: str | None,
    method: str | None,
) -> tuple[Network, MapChoice]:
    finder = LayerFinder(classifier.graph, classifier.name)
    choice = choose_map(classifier.graph, finder, cam_layer, method)
    layer, separators = choice.layer, finder.separators
    mapped = layer.value
    end = mapped_end(finder, mapped)
    graph, cuts = copy_graph(classifier.graph, is_checked=True), separators[: separators.index(end)]
    body = graph.up_to(end)
    if cut_layer is None:
        cut = next((value for value in reversed(cuts) if _is_block(body.after(value))), cuts[0])
    else:
        cut = graph.input if cut_layer == "input" else finder.named(cut_layer, "cut_layer")
        if cut not in cuts:
            raise DcamError(
                f"cut_layer {cut_layer!r} is not a single tensor between the image and {mapped.name!r}; "
                + finder.candidates(cuts)
            )

    reason = f", since {choice.reason}" if choice.reason else ""
    log.info("Map       %s of layer %s%s", choice.method, layer, reason)
    images = pixels = keras.Input((*graph.input.shape[1:3], 3))
    if graph.input.shape[3] == 1:
        pixels = keras.ops.image.rgb_to_grayscale(images)
    scaled = Scaling.of(feeding, graph.input.shape[3]).apply(pixels)
    trunk = keras.Model(images, body.up_to(cut).run(scaled), name="trunk")
    head = taped_head(graph.after(end), mapped, layer.grid, activation, choice.method)
    kind = Regressor if activation == "linear" else Network
    return kind(trunk, body.after(cut).to_model("tail"), head, activation), choice


def mapped_end(finder: LayerFinder, mapped: Value) -> Value:
    """The tensor at which a head that maps `mapped` begins."""
    end = mapped if mapped in finder.separators else finder.normalised.get(mapped, mapped)
    if end not in finder.separators:
        raise DcamError(
            f"a connection passes by cam_layer {mapped.name!r}, as in an ensemble or a residual block, and "
            "only dcam.grad_cam maps a layer that some path does not cross; "
            + finder.candidates(finder.separators)
        )
    return end


def _is_block(graph: Graph) -> bool:
    """Whether retraining these layers can move a map, for which cells must hear their neighbours.

    That takes two convolutions, of which one is wider than 1×1, or attention with its four projections.
    """
    kernels = [kernel for step in graph.steps for kernel in step.kernels]
    if len(graph.output.shape) == 3:
        return len(kernels) >= 4
    widths = [
        max(kernel.shape[:2]) for kernel in kernels if kernel.ndim == 4 and kernel.name != "pointwise_kernel"
    ]
    return len(widths) >= 2 and max(widths) > 1
