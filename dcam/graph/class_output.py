"""Which of a model's outputs scores the classes, and what its compiled loss says about it."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from dcam.errors import DcamError, some

Output = str | int | None


def output_names(answers: Any, layer_names: Sequence[str]) -> list[str]:
    """A dict's keys, or else the names of the layers that make the outputs."""
    paths = [path for path, _ in keras.tree.flatten_with_path(answers)]
    return [
        p[-1] if p and isinstance(p[-1], str) else name for p, name in zip(paths, layer_names, strict=True)
    ]


def picks_one(model: keras.Model, names: Sequence[str], number: int) -> bool | None:
    """True if that output was compiled with a categorical loss, False with a binary one, and else None."""
    found = re.search("(categorical|binary)_?(focal)?_?crossentropy", loss_name(model, names, number).lower())
    return found[1] == "categorical" if found else None


def is_regression_loss(name: str) -> bool:
    return bool(re.fullmatch("mean.*error|mse|mae|mape|msle|huber.*|log_?cosh|poisson", name.lower()))


def loss_name(model: keras.Model, names: Sequence[str], number: int) -> str:
    loss = getattr(model, "loss", None)
    if isinstance(loss, Mapping) and "class_name" not in loss:
        loss = loss.get(names[number], loss.get(names[number].partition("/")[0]))
    elif isinstance(loss, list | tuple):
        loss = loss[number] if len(loss) == len(names) else None
    if isinstance(loss, Mapping):  # A loss as a file describes it.
        loss = loss["config"] if isinstance(loss.get("config"), str) else loss["class_name"]
    return loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)


def class_output(model: keras.Model, answers: Sequence[Any], names: Sequence[str], output: Output) -> int:
    """The position of the named output, or of the only one that can be told to hold class scores."""
    listed = some(names, 20)
    if output is not None:
        # An output that a nested model makes is known to Keras by that model's name.
        found = [n for n, name in enumerate(names) if output in (n, str(n), name, *name.split("/"))]
        if len(found) != 1:
            raise DcamError(f"output {output!r} is not one of the outputs of model {model.name!r}: {listed}")
        names, answers = [names[found[0]]], [answers[found[0]]]
    shapes = [tuple(answer.shape[1:]) for answer in answers]
    flat = [n for n, shape in enumerate(shapes) if math.prod(shape) == max(shape, default=1)]
    if not flat:
        given = some((None, *shape) for shape in shapes)
        raise DcamError(f"model {model.name!r} is not a classifier: its output has shape {given}")
    if output is not None:
        return found[0]
    for clue in (
        lambda n: True,
        lambda n: picks_one(model, names, n) is not None,
        lambda n: _sums_to_one(np.asarray(answers[n], np.float32).reshape(2, -1)),
        lambda n: re.search("class|label|logit|prob", names[n].lower()),
    ):
        flat = [n for n in flat if clue(n)] or flat
        if len(flat) == 1:
            return flat[0]
    raise DcamError(
        f"model {model.name!r} has several outputs that may be classes; give one as output: {listed}"
    )


def _sums_to_one(scores: np.ndarray) -> bool:
    return scores.shape[1] > 1 and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=0.01)
