"""Any score of a model's outputs, as a classifier of one class whose logit that score is."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.errors import DcamError, brief
from dcam.graph.classifier import Classifier
from dcam.graph.graph import Step, Value
from dcam.graph.mapped_layer import LayerFinder

Target = Callable[[Any], Any]


class Scored(Classifier):
    """A view of a model whose graph ends in `target` of its outputs, for one batch of inputs."""

    def __init__(self, model: keras.Model, inputs: Any, target: Target) -> None:
        ends, answers, samples, whole = self._read(model, inputs)
        count = len(keras.tree.flatten(inputs)[0])

        def score(*outputs: tf.Tensor) -> tf.Tensor:
            # The target may hold a mask or a box for each image, so it always gets that many rows.
            rows = tf.shape(outputs[0])[0]
            filled = [tf.gather(each, tf.range(count) % rows) for each in outputs]
            scores = tf.cast(target(keras.tree.pack_sequence_as(answers, filled)), tf.float32)
            if scores.shape not in ((count,), (count, 1)):
                raise DcamError(
                    f"target must return one score for each of {count} images; it gave {scores.shape}"
                )
            return tf.gather(tf.reshape(scores, (count, 1)), tf.range(rows) % count)

        try:
            score(*(samples[end] for end in ends))
        except DcamError:
            raise
        except Exception as error:  # The user's own function can fail in any way.
            raise DcamError(f"target fails on the model's outputs, as tensors ({brief(error)})") from error
        last = Step(score, (tuple(ends), {}), (Value("target", (None, 1), "float32"),))
        self.graph = dataclasses.replace(whole, steps=(*whole.steps, last), output=last.outputs[0])
        self.class_count, self.activation, self.synchronise = 1, "linear", lambda: None


def coarsest_layer(scored: Scored) -> Value | None:
    """The last of the coarsest grids that learned layers follow. A dense model's last grid is its answer."""
    graph, finder = scored.graph, LayerFinder(scored.graph, scored.name)
    inner = [value for value in finder.learned if any(step.kernels for step in graph.downstream(value))]
    inner.sort(key=lambda value: -min(finder.grids[value].size))
    heard = (value for value in reversed(inner) if not finder.unheard(value))
    return next(heard, None)
