"""Making a debiasable network out of a copy of the user's classifier."""

import itertools

import keras

from dcam.errors import DcamError
from dcam.models.classifier import Classifier, list_candidates
from dcam.models.copying import copy_graph
from dcam.models.graph import Graph, input_shape
from dcam.models.keras_internals import inner_layers
from dcam.models.network import Network, taped_head
from dcam.models.scaling import Scaling


def inspect(model: keras.Model, image_size: int | None) -> Classifier:
    shape = input_shape(model) or (None, None, 3)
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise DcamError(
            f"model {model.name!r} takes {shape}, not RGB or grey images with their channels last"
        )
    size = tuple(side or image_size for side in shape[:2])
    if not all(size):
        raise DcamError(f"model {model.name!r} takes images of any size; give the one to use as image_size")
    if image_size and size != (image_size, image_size):
        raise DcamError(f"image_size is {image_size}, but model {model.name!r} takes only {shape[:2]}")
    return Classifier(model, (*size, shape[2]))


def network_from(
    classifier: Classifier,
    activation: str,
    scaling: str,
    cut_layer: str | None,
    cam_layer: str | None,
    method: str,
) -> Network:
    separators = [value for value in classifier.graph.separators() if value.is_spatial]
    mapped = classifier.spatial_value(cam_layer, "cam_layer")
    if mapped not in separators:
        raise DcamError(
            f"a connection passes by cam_layer {mapped.name!r}; {list_candidates(separators[1:])}"
        )
    graph, cuts = copy_graph(classifier.graph), separators[: separators.index(mapped)]
    body = graph.up_to(mapped)
    if cut_layer is None:
        cut = next((value for value in reversed(cuts) if _is_block(body.after(value))), cuts[0])
    else:
        cut = graph.input if cut_layer == "input" else classifier.spatial_value(cut_layer, "cut_layer")
        if cut not in cuts:
            raise DcamError(
                f"cut_layer {cut_layer!r} is not a single tensor between the image and {mapped.name!r}; "
                + list_candidates(cuts)
            )

    images = pixels = keras.Input((*graph.input.shape[1:3], 3))
    if graph.input.shape[3] == 1:
        pixels = keras.ops.image.rgb_to_grayscale(images)
    scaled = Scaling.parse(scaling, graph.input.shape[3]).apply(pixels)
    trunk = keras.Model(images, body.up_to(cut).run(scaled), name="trunk")
    scores = graph.after(mapped).to_model("classifier")
    head = taped_head(scores, classifier.class_count, activation == "softmax", method)
    return Network(trunk, body.after(cut).to_model("tail"), head, activation)


def _is_block(graph: Graph) -> bool:
    """Whether retraining these layers can move a map: that takes two convolutions, one wider than 1×1."""
    inner = itertools.chain.from_iterable(
        inner_layers(step.operation) for step in graph.steps if isinstance(step.operation, keras.Layer)
    )
    kernels = [max(layer.kernel_size) for layer in inner if hasattr(layer, "kernel_size")]
    return len(kernels) >= 2 and max(kernels) > 1
