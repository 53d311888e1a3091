"""`dcam.with_cam`: a classifier whose map is an output, through which a loss can train it."""

import dataclasses

import keras

from dcam.cams.methods import require_trainable
from dcam.graph.default_map import choose_map
from dcam.graph.float32 import float32_layers
from dcam.graph.graph import Step
from dcam.graph.mapped_layer import LayerFinder
from dcam.graph.model_inputs import plain_model
from dcam.layers import WithoutActivation
from dcam.models import own_model
from dcam.models.heads import taped_head


@float32_layers()
def with_cam(
    model: keras.Model, layer: str | None = None, *, method: str | None = None, image_size: int | None = None
) -> keras.Model:
    """A functional model from `[image, one_hot_class]` to `[outputs, cam]`, which shares the model's weights.

    A row of zeros stands for the predicted class, and a single output unit for two classes. Dropout, batch
    norms and augmentation layers run as in inference, so that the map that is trained is the one served.

    Args:
        layer: the layer to map. By default the last grid, unless that shows too little.
        method: one of `grad_cam`'s five that use a gradient.
        image_size: the side of the images, if the model leaves it open.
    """
    whole = with_cam_and_features(model, layer, method=method, image_size=image_size)
    return keras.Model(whole.inputs, whole.output[:2], name="with_cam")


@float32_layers()
def with_cam_and_features(
    model: keras.Model, layer: str | None = None, *, method: str | None = None, image_size: int | None = None
) -> keras.Model:
    """The same, with the features that the map is made of as a third output."""
    require_trainable(method or "gradcam")
    classifier = own_model.inspect(model := plain_model(model), image_size)
    copy, own = classifier.twin or (None, None)

    def shared(step: Step) -> Step:
        return dataclasses.replace(step, operation=WithoutActivation(own)) if step.operation is copy else step

    finder = LayerFinder(classifier.graph, classifier.name)
    choice, graph = (
        choose_map(classifier.graph, finder, layer, method),
        classifier.graph.with_each_step(shared),
    )
    end = own_model.mapped_end(finder, choice.layer.value)
    head = taped_head(
        graph.after(end), choice.layer.value, choice.layer.grid, classifier.activation, choice.method
    )
    image = keras.Input(graph.input.shape[1:], name="image")
    one_hot = keras.Input((classifier.class_count,), name="one_hot_class")
    logits, cam = head([features := graph.up_to(end).run(image), one_hot])
    outputs = own_model.interface_of(model, classifier).returned(logits, classifier.activation)
    return keras.Model([image, one_hot], [outputs, keras.layers.Identity(name="cam")(cam), features])
