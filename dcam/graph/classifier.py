"""Someone else's Keras classifier as a graph that ends in logits, checked by running both."""

import warnings
from typing import Any

import keras
import numpy as np

from dcam.errors import DcamError, brief
from dcam.graph.class_output import (
    Output,
    class_output,
    is_regression_loss,
    loss_name,
    output_names,
    picks_one,
)
from dcam.graph.graph import Graph, Value, flattened
from dcam.graph.keras_internals import functional_form, inner_layers, overrides_call
from dcam.graph.logits import logits_of
from dcam.graph.model_inputs import declared_inputs
from dcam.graph.samples import Samples, agree


class Classifier:
    """A view of a model. The model itself is not touched.

    Args:
        inputs: a batch of images, or a list or dict of batches, as the model takes them. Only shapes count.
        output: which output holds the class scores, if there are several.
        regresses: whether the outputs are values, which then count as logits. None lets the loss tell.

    Attributes:
        graph: from the image to (N, classes) logits. A single unit counts as two classes.
        inputs: the graph's value for each of the flattened `inputs`.
        twin: if `graph` has a copy of the last layer without its activation, that copy and the layer.
        activation: what turns the logits into probabilities, `softmax` or `sigmoid`; `linear` for values.
        picks_one: whether a photo has exactly one class; None if neither head nor loss says.
        is_functional: whether no part is subclassed, so that the graph holds for every size that it takes.
        returns, output_shape: what the model's own class output holds, and its shape for one photo.
    """

    def __init__(
        self, model: keras.Model, inputs: Any, output: Output = None, regresses: bool | None = False
    ) -> None:
        ends, answers, samples, whole = self._read(model, inputs)
        theirs = keras.tree.flatten(answers)
        names = output_names(answers, [end.name for end in ends])
        number = class_output(model, theirs, names, output)
        if not agree(samples[ends[number]], theirs[number], 2e-3):
            if agree(
                keras.tree.flatten(_answers(model, self._values, samples, 2))[number], theirs[number], 1e-4
            ):
                raise _not_the_same(model)
            warnings.warn(
                f"model {model.name!r} answers at random; its dropout is left out here", stacklevel=2
            )

        logits, by_loss = logits_of(whole.up_to(ends[number]), samples), picks_one(model, names, number)
        self.graph, self.synchronise, self.twin = logits.graph, logits.synchronise, logits.twin
        self.class_count = int(np.prod(theirs[number].shape[1:]))
        self.activation = logits.activation or ("sigmoid" if by_loss is False else "softmax")
        self.picks_one, self.output_shape, self.returns = by_loss, list(theirs[number].shape[1:]), "logits"
        if regresses is None:
            regresses = not logits.activation and is_regression_loss(loss_name(model, names, number))
        if regresses:
            self.activation, self.returns = "linear", "values"
            return
        if logits.activation:
            self.returns = "log_probabilities" if np.min(np.float32(theirs[number])) < 0 else "probabilities"
            self.picks_one = logits.activation == "softmax" or bool(by_loss)
        if self.class_count == 1:
            # softmax([-z/2, z/2]) is [1 - sigmoid(z), sigmoid(z)].
            self.graph = self.graph.then(lambda z: keras.layers.Rescaling([-0.5, 0.5], dtype="float32")(z))
            self.graph.output.shape = (None, 2)
            self.class_count, self.activation, self.picks_one = 2, "softmax", True

    def _read(self, model: keras.Model, inputs: Any) -> tuple[list[Value], Any, Samples, Graph]:
        """The model's outputs as values and for the probes, those probes, and its graph."""
        self.name = model.name
        if not model.built:
            raise DcamError(f"model {model.name!r} is not built; call it on a batch, or load its weights")
        require_finite(model, f"model {model.name!r}")
        parts = (each for each in inner_layers(model) if isinstance(each, keras.Model))
        self.is_functional = all(functional_form(each) and not overrides_call(each) for each in parts)
        self._values = _input_values(model, inputs)
        self.inputs: list[Value] = keras.tree.flatten(self._values)
        image = max(self.inputs, key=lambda value: len(value.shape))
        try:
            steps, ends = flattened(model, self._values)
            whole = Graph(steps, image, ends[0], tuple(value for value in self.inputs if value is not image))
            answers = _answers(model, self._values, samples := Samples(whole))
        except DcamError:
            raise
        except Exception as error:  # The user's own layers can fail in any way.
            cause = f"does not take images of shape {image.shape[1:]}: {brief(error)}"
            raise DcamError(f"model {model.name!r} {cause}") from error
        if len(keras.tree.flatten(answers)) != len(ends):
            raise _not_the_same(model)
        return ends, answers, samples, whole

    def uses_log_odds(self, score: str) -> bool:
        """Whether `score` sets a class against its rivals. A sigmoid's log-odds are its logit already."""
        return score == "probability" and self.activation == "softmax"


def _input_values(model: keras.Model, inputs: Any) -> Any:
    arrays, declared = keras.tree.flatten(inputs), declared_inputs(model)
    if sum(len(array.shape) == 4 for array in arrays) > 1:
        raise DcamError(f"model {model.name!r} takes several images, so it is unclear which one to map")
    own = ["float32" if array.dtype.kind in "fV" or array.ndim == 4 else array.dtype.name for array in arrays]
    dtypes = [each.dtype for each in declared] if len(declared) == len(arrays) else own
    values = [Value("input", (None, *a.shape[1:]), dtype) for a, dtype in zip(arrays, dtypes, strict=True)]
    return keras.tree.pack_sequence_as(inputs, values)


def _answers(model: keras.Model, values: Any, samples: Samples, times: int = 1) -> Any:
    """The model's own outputs for the probes. Whatever it would change in itself as it runs is discarded."""
    with keras.StatelessScope(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The structure of `inputs`")  # The model takes a list of one.
        answers = [
            model(keras.tree.map_structure(samples.__getitem__, values), training=False) for _ in range(times)
        ]
    return answers[-1]


def _not_the_same(model: keras.Model) -> DcamError:
    return DcamError(
        f"model {model.name!r} does not answer as its layers do in inference mode, so their map would not be "
        "its own. Does it override __call__, or run a batch norm with training=True?"
    )


def require_finite(model: keras.Model, name: str) -> None:
    """A ReLU or a maximum can swallow a NaN, so the outputs need not show one."""
    for variable in model.weights:
        if "float" in variable.dtype and not np.isfinite(variable.numpy()).all():
            raise DcamError(
                f"{name}: its weight {variable.path} holds NaN or infinity; did training diverge?"
            )
