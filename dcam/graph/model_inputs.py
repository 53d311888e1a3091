"""What a user's model takes: the image, and perhaps more."""

import abc
from typing import Any

import keras
import numpy as np

from dcam.errors import DcamError
from dcam.graph.keras_internals import functional_form, overrides_call


class HoldsClassifier(abc.ABC):
    """Stands in for a Keras classifier wherever one is taken, as a `DebiasedModel` does."""

    classes: list[str]
    card: Any
    """Its `model_folder.Card`."""

    @property
    @abc.abstractmethod
    def classifier(self) -> keras.Model:
        """From RGB in 0-255 to probabilities."""

    @property
    @abc.abstractmethod
    def mapped_part(self) -> str:
        """The name of the classifier's nested model whose output is mapped."""

    @abc.abstractmethod
    def resized(self, images: Any) -> np.ndarray:
        """Images of any sizes as one batch for the classifier."""


def plain_model(model: Any) -> keras.Model:
    model = model.classifier if isinstance(model, HoldsClassifier) else model
    if not isinstance(model, keras.Model):
        raise DcamError(f"model must be a keras.Model or a DebiasedModel; received {type(model).__name__}")
    return model


def declared_inputs(model: keras.Model) -> list[keras.KerasTensor]:
    """Empty if the model does not say, as a subclassed one need not."""
    return list(getattr(functional_form(model), "inputs", None) or ())


def input_shape(model: keras.Model) -> tuple[int | None, ...] | None:
    """The shape of one image, if the model says. It must take nothing else."""
    if len(inputs := declared_inputs(model)) > 1:
        raise DcamError(
            f"model {model.name!r} has {len(inputs)} inputs; only grad_cam takes more than the image, as a "
            "list or dict of arrays"
        )
    return tuple(inputs[0].shape[1:]) if inputs else None


def checked_images(model: keras.Model, images: Any) -> np.ndarray:
    return _checked(images, input_shape(model) or (None, None, None), "images")


def checked_inputs(model: keras.Model, inputs: Any) -> Any:
    """The images as an array or, for a model with more inputs, a list or dict of arrays as it takes them."""
    declared = declared_inputs(model)
    if not isinstance(inputs, dict | list | tuple):
        return checked_images(model, inputs)
    if not declared or (overrides_call(model) and isinstance(inputs, dict)):
        if isinstance(inputs, dict):
            arrays: Any = {name: np.asarray(each) for name, each in inputs.items()}
        elif len({np.ndim(each) for each in inputs}) > 1:
            arrays = [np.asarray(each) for each in inputs]
        else:
            return checked_images(model, inputs)
    elif len(declared) == 1 and not isinstance(inputs, dict):
        return checked_images(model, inputs)
    else:
        by_name = model.input if isinstance(model.input, dict) else {each.name: each for each in declared}
        given = inputs if isinstance(inputs, dict) else dict(zip(by_name, inputs, strict=False))
        if given.keys() != by_name.keys() or len(inputs) != len(declared):
            raise DcamError(f"images must hold an array for each of the model's inputs: {', '.join(by_name)}")
        arrays = {
            name: _checked(given[name], each.shape[1:], f"input {name!r}") for name, each in by_name.items()
        }
        if not isinstance(model.input, dict):
            arrays = list(arrays.values()) if len(arrays) > 1 else next(iter(arrays.values()))
    if len({np.shape(each)[:1] for each in keras.tree.flatten(arrays)}) != 1:
        raise DcamError("images must hold as many rows of each of the model's inputs")
    return arrays


def _checked(array: Any, expected: tuple[int | None, ...], name: str) -> np.ndarray:
    array = np.asarray(array)
    fits = array.ndim == len(expected) + 1 and all(
        wanted in (None, given) for wanted, given in zip(expected, array.shape[1:], strict=True)
    )
    if not fits or array.dtype.kind not in "buifV":  # V is bfloat16.
        raise DcamError(
            f"{name} must be numbers of shape {('N', *expected)}; received {array.dtype} {array.shape}"
        )
    return array
