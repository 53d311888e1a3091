"""The network that dcam trains."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from dcam.data.feeding import WHOLE, Box
from dcam.graph.blocks import multiplications
from dcam.graph.graph import Graph
from dcam.graph.grid import Grid
from dcam.graph.grid_following import follow_grid
from dcam.graph.keras_internals import inner_layers
from dcam.graph.samples import Samples
from dcam.models.heads import MAPPED, logits_alone
from dcam.models.meter import LEVEL_INPUT

if TYPE_CHECKING:
    from dcam.data.dataset import Photos

_UNCHANGING = (keras.layers.InputLayer, keras.layers.Identity)
Weights = list[np.ndarray]
"""The values of a network's variables. In dcam, a bare `weights` always means these."""


@dataclasses.dataclass(eq=False)
class Network:
    """The paper's DebiasedCNN: image → trunk → tail → head, with an optional head for the bias level.

    The parts stay separate so that training can run the frozen trunk once and cache its features. The teacher
    and every variant take turns in the same variables, through `get_weights` and `set_weights`.
    """

    trunk: keras.Model
    """Frozen: from RGB in 0-255 to features."""
    tail: keras.Model
    """From features to the activations that the map is made of."""
    head: keras.Model
    """From activations and a one-hot class to logits and the map."""
    activation: str
    """`softmax`, `sigmoid` or `linear`."""
    level_head: keras.Model | None = None
    """From activations, or from the photo, to the bias level, on a scale where `span` is 0 to 1."""
    span: tuple[Any, Any] = (0.0, 1.0)
    """The lowest and highest level: two numbers, or two lists for a mixture."""

    answers: ClassVar[str] = "probabilities"
    """The name of the assembled model's first output."""
    pretrains_head: ClassVar[bool] = False
    """Whether a new head is too large for a linear probe, and is first trained as `head_alone`."""

    def __post_init__(self) -> None:
        self.trunk.trainable = False
        for part in (self.tail, self.head):
            for layer in inner_layers(part):
                if isinstance(layer, keras.layers.BatchNormalization):
                    layer.trainable = False

    @classmethod
    def of(cls, model: keras.Model) -> Self:
        """The reverse of `assemble`."""
        parts = {layer.name: layer for layer in model.layers}
        activation = parts[cls.answers].get_config().get("activation", "softmax")
        network = cls(parts["trunk"], parts["tail"], parts["head"], activation, parts.get("level_head"))
        if units := parts.get("level_units"):
            network.span = (units.offset, np.add(units.offset, units.scale).tolist())
        return network

    def assemble(self, with_level: bool) -> keras.Model:
        """The model that users get: `[image, one_hot_class]` to `[probabilities, cam(, bias_level)]`."""
        image = keras.Input((*self.image_size, 3), name="image")
        activations = self.tail(self.trunk(image))
        query, outputs = self._outputs(activations)
        if with_level and self.level_head:
            scaled = keras.layers.ReLU(max_value=1.0)(self.level_head(self._level_input(image, activations)))
            low, high = self.span
            units = keras.layers.Rescaling(np.subtract(high, low).tolist(), low, name="level_units")
            outputs.append(keras.layers.Reshape(np.shape(low), name="bias_level")(units(scaled)))
        return keras.Model([image, query], outputs, name="debiased_cnn")

    def _outputs(self, activations: Any) -> tuple[Any, list[Any]]:
        """The assembled model's second input, and all its outputs except the level."""
        one_hot = keras.Input((self.class_count,), name="one_hot_class")
        logits, cam = self.head([activations, one_hot])
        probabilities = keras.layers.Activation(self.activation, name=self.answers)(logits)
        return one_hot, [probabilities, keras.layers.Identity(name="cam")(cam)]

    def logits_and_cams(self, activations: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits, and a map for each column of `labels`. A label of -1 gets the predicted class's map."""
        one_hots = tf.unstack(tf.one_hot(labels, self.class_count), axis=1)
        logits, cams = zip(*(self.head([activations, one_hot]) for one_hot in one_hots), strict=True)
        return logits[0], tf.stack(cams, axis=1)

    def scaled_levels(self, photos: tf.Tensor, activations: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, biases): the levels, on the scale where `span` is 0 to 1. A head reads one of the inputs."""
        assert self.level_head
        return self.level_head(self._level_input(photos, activations), training=training)

    def _level_input(self, photos: Any, activations: Any) -> Any:
        return photos if self.reads_level_from_photo else activations

    @property
    def reads_level_from_photo(self) -> bool:
        return self.level_head is not None and self.level_head.inputs[0].name == LEVEL_INPUT

    @property
    def level_head_bypasses_trunk(self) -> bool:
        """Whether the level head needs the photos themselves where the tail gets the trunk's features."""
        passes_photos_on = all(isinstance(each, _UNCHANGING) for each in self.trunk.operations)
        return self.reads_level_from_photo and not passes_photos_on

    def queries(self, photos: "Photos") -> np.ndarray:
        """What `predict` maps: each photo's labels, the class that is predicted, and a wrong one."""
        wrong = wrong_classes(photos.labels, self.class_count)
        return np.hstack([photos.labels, np.full_like(wrong, -1), wrong])

    def predict(self, activations: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
        """The fields of `Predictions`, except the levels."""
        logits, cams = self.logits_and_cams(activations, queries)
        maps = zip(("cams", "predicted_cams", "wrong_cams"), tf.split(cams, [-1, 1, 1], 1), strict=True)
        return {"probabilities": keras.activations.get(self.activation)(logits), **dict(maps)}

    def probe(self) -> list[list[float]]:
        """Summarises the outputs for two fixed pictures, so that a change to any layer can be detected."""
        rng = np.random.default_rng(0)
        pictures = tf.image.resize(rng.uniform(0, 255, (2, 6, 6, 3)), self.image_size)
        activations = self.tail(self.trunk(pictures))
        answers = [tf.reshape(answer, (2, -1)).numpy() for answer in self._probed(activations)]
        return [(each @ rng.normal(size=(each.shape[1], 4))).ravel().tolist() for each in answers]

    def _probed(self, activations: tf.Tensor) -> list[tf.Tensor]:
        return [activations, self.logits_and_cams(activations, tf.zeros((2, 1), tf.int32))[0]]

    def head_alone(self) -> "Network":
        """Returns the head alone, to be trained on pooled features before the CNN is unfrozen."""
        raise NotImplementedError

    def adapt(self, features: tf.Tensor) -> None:
        """Standardises the inputs of `head_alone`, from a sample of them."""
        raise NotImplementedError

    def classifier(self) -> keras.Model:
        """A plain classifier of RGB in 0-255, which shares these layers."""
        image = keras.Input((*self.image_size, 3))
        logits = logits_alone(self.head, self.tail(self.trunk(image)))
        return keras.Model(image, keras.layers.Activation(self.activation)(logits), name="classifier")

    @property
    def mapped_part(self) -> str:
        """The name of the nested model in `classifier` whose output is mapped."""
        return MAPPED if any(layer.name == MAPPED for layer in self.head.layers) else "tail"

    @property
    def multiplications(self) -> int:
        """For one photo, without the heads."""
        return sum(multiplications(Graph.of(part)) for part in (self.trunk, self.tail))

    @property
    def image_size(self) -> tuple[int, int]:
        return self.trunk.input.shape[1:3]

    @property
    def cam_size(self) -> tuple[int, int]:
        return self.head.outputs[1].shape[1:]

    @functools.cached_property
    def grid(self) -> Grid | None:
        """How the tail's output lies over the picture. None for a stored model whose layer is no grid."""
        return output_grid(self.trunk, self.tail)

    @property
    def cam_box(self) -> Box:
        return self.grid.box if self.grid else WHOLE

    @property
    def class_count(self) -> int:
        return self.head.inputs[1].shape[1]

    def variables(self, with_level: bool = False) -> list[keras.Variable]:
        """The variables that differ between variants: all except the trunk's."""
        level = self.level_head.weights if with_level and self.level_head else []
        return [*self.tail.weights, *self.head.weights, *level]

    def get_weights(self, with_level: bool = False) -> Weights:
        return [variable.numpy() for variable in self.variables(with_level)]

    def set_weights(self, weights: Weights) -> None:
        """Takes what `get_weights` gave, with or without the level head's part."""
        assign(self.variables(with_level=len(weights) > len(self.variables())), weights)

    def reset_classifier(self, seed: int) -> None:
        kernel, bias = self.head.weights
        assign([kernel, bias], [keras.initializers.GlorotUniform(seed)(kernel.shape), np.zeros(bias.shape)])


def output_grid(trunk: keras.Model, tail: keras.Model) -> Grid | None:
    graph = Graph.of(trunk).then(tail)
    return follow_grid(graph, Samples(graph)).get(graph.output)


def wrong_classes(labels: np.ndarray, class_count: int) -> np.ndarray:
    """(N, 1): a class that each photo lacks, the same for every model; -1 if it has them all."""
    rng, classes = np.random.default_rng(0), np.arange(class_count)
    lacking = (classes[~(classes[:, None] == own).any(axis=1)] for own in labels)
    return np.array([[rng.choice(some) if len(some) else -1] for some in lacking], np.int32)


def assign(variables: Sequence[keras.Variable], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
