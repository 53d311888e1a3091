"""What a CAM method works with: a batch's activations at the mapped layer, and the model around them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dcam.graph.classifier import Classifier
from dcam.graph.graph import Value
from dcam.graph.mapped_layer import MappedLayer
from dcam.layers import InputScaling
from dcam.layers.score import class_score, predicted_or


class Context:
    """One batch, run as far as the mapped layer.

    Attributes:
        native: the layer's output in float32, with its axes and tokens as the model has them.
        activations: the same as (N, rows, columns, channels).
        one_hot: the class to explain; a row of zeros stands for the predicted one.
        picture: the value that Score-CAM masks. It is the model's input, after any scaling that dcam added.
        doubts: warnings for the user, each with the images that it is true of. A method may add some.
    """

    def __init__(
        self,
        classifier: Classifier,
        layer: MappedLayer,
        inputs: Sequence[Any],
        one_hot: tf.Tensor,
        score: str,
    ) -> None:
        self.graph, self.layer, self.one_hot, self.score = classifier.graph, layer, one_hot, score
        self.log_odds = classifier.uses_log_odds(score)
        self.known: dict[Value, Any] = dict(zip(classifier.inputs, inputs, strict=True))
        self.graph.up_to(layer.value).run(self.known[self.graph.input], self.known)
        self.native = tf.cast(self.known[layer.value], tf.float32)
        self.activations = layer.grid.upright(self.native)
        self.doubts: dict[str, tf.Tensor] = {}
        scaled = (step.outputs[0] for step in self.graph.steps if isinstance(step.operation, InputScaling))
        self.picture = next(scaled, self.graph.input)

    def logits(self, native: tf.Tensor) -> tf.Tensor:
        """Runs the rest of the model on the layer's output. Skip connections keep their own values."""
        own = self.known[self.layer.value].dtype
        logits = self.graph.after(self.layer.value).run(tf.cast(native, own), dict(self.known))
        return tf.cast(logits, tf.float32)

    def scores(self, value: Value, change: Callable[[int, tf.Tensor], tf.Tensor], at_once: int) -> tf.Tensor:
        """(N, channels): the class's score when `change(image, channels)` takes the place of `value`.

        `change` returns one version of that image's tensor for each of the channel numbers.
        """
        known, steps = dict(self.known), self.graph.downstream(value)
        logits = self.graph.after(self.layer.value).run(known[self.layer.value], known)
        one_hot, count = predicted_or(self.one_hot, tf.cast(logits, tf.float32)), self.activations.shape[-1]
        made = {each for step in steps for each in step.outputs}
        fixed = {each for step in steps for each in step.inputs} - made

        def some_scores(task: tf.Tensor) -> tf.Tensor:
            image, channels = task // chunks, (task % chunks * size + tf.range(size)) % count
            rows = tf.fill([size], image)
            changed = {
                each: tf.gather(known[each], rows) if each.shape[:1] == (None,) else known[each]
                for each in fixed
            }
            changed[value] = tf.cast(change(image, channels), known[value].dtype)
            for step in steps:
                step.run(changed)
            return class_score(
                tf.cast(changed[self.graph.output], tf.float32), tf.gather(one_hot, rows), self.log_odds
            )

        chunks = -(-count // at_once)
        size, tasks = -(-count // chunks), tf.range(tf.shape(one_hot)[0] * chunks)
        found = tf.map_fn(some_scores, tasks, fn_output_signature=tf.float32, parallel_iterations=1)
        return tf.reshape(found, (-1, chunks * size))[:, :count]


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to make maps. Their negative part is then dropped, and each is scaled to a maximum of 1."""

    evidence: Callable[[Context], tf.Tensor]
    """Returns (N, rows, columns)."""
    needs_head: bool = True
    """Whether the map depends on the layers after the mapped one, and so on the class."""
    takes_any_size: bool = True
    """Whether it can be compiled without knowing the height and width."""
