"""Comparing an export's answers, in its own runtime, with those of `explain`."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from dcam import metrics
from dcam.biases import simulated
from dcam.data import examples
from dcam.data.named_photos import readable
from dcam.data.photo_arrays import rounded
from dcam.errors import DcamError
from dcam.export.deployable import Deployable, Runner
from dcam.io.progress import log

MOST_VERIFIED = 500
# For each type of weights, the limit on an output's mean gap in the worst picture. They catch a broken
# conversion, even one that leaves the labels alone.
_LIMITS = {"float32": 1e-3, "float16": 0.03, "int8": 0.25}
_MOST_CHANGED, _LEAST_PCC = 0.05, 0.95
_TIE = 0.01  # Rounding may decide between two probabilities that are this close.
_MOST_OFF = 0.02  # A value that is off by more than this share of its size counts as changed.
_FAULTS = (("blur", 0), ("blur", 24), ("low_light", 4), ("fog", 2))
Outputs = dict[str, np.ndarray]
Answers = Callable[[np.ndarray, Path | None], tuple[Outputs, Outputs]]
"""From a photo and its file to the outputs of the model and of the export."""


def verify(model: Deployable, run: Runner, runtime: str, weight_type: str = "float32") -> None:
    """Raises unless they agree, and logs how well they do."""
    explain = tf.function(lambda *inputs: model.model(list(inputs)), autograph=False)
    answers = functools.partial(_answers, model, explain, run)
    advice = "" if weight_type == "float32" else "; choose a wider weight_type"
    low, high = model.network.span
    for picture in _pictures(model, len(_FAULTS)):
        ours, theirs = answers(rounded(model.pixels(picture)[0]), None)
        for name, scale in (
            (model.network.answers, _size(ours[model.network.answers])),
            ("cam", 1),
            ("trust", 10),
            ("bias_level", np.subtract(high, low)),
        ):
            gaps = np.abs(theirs[name] - ours[name]) / scale if name in theirs else np.zeros(1)
            if not (gap := gaps.mean() if name == "cam" else gaps.max()) <= _LIMITS[weight_type]:
                raise DcamError(
                    f"in {runtime} the export's {name} is off by {gap:.2g}, so it is not kept{advice}"
                )
    figures, agrees = _agreement(model, answers)
    if not agrees:
        advice += "" if model.photos else ", or judge it on your own photos with --verify"
        raise DcamError(f"in {runtime}, {figures}, so the export is not kept{advice}")
    log.info("Checked   in %s, %s", runtime, figures)


def _size(answers: np.ndarray) -> float:
    """What a gap counts against: 1 for probabilities, and more for larger values."""
    return max(1.0, float(np.abs(answers).max()))


def _pictures(model: Deployable, count: int) -> Iterator[np.ndarray]:
    """Most are degraded, so that a front end and adapters come into play."""
    for number, picture in enumerate(examples.ordinary()[::-1] * 2):
        if number < count:
            fault, level = _FAULTS[(number + number // len(examples.ordinary())) % len(_FAULTS)]
            yield _as_taken(model, simulated(fault).apply(picture, level))


def _as_taken(model: Deployable, photo: np.ndarray) -> np.ndarray:
    """A grey model's Keras file has no colours to give its front end, so such models are compared in grey."""
    return photo[..., [1, 1, 1]] if (model.card.interface or {}).get("channels") == 1 else photo


def _answers(
    model: Deployable,
    explain: Callable[..., list[tf.Tensor]],
    run: Runner,
    photo: np.ndarray,
    file: Path | None,
) -> tuple[Outputs, Outputs]:
    theirs, width = run(photo, file), model.model.inputs[1].shape[1]
    if model.card.task == "caption":
        asked = tf.fill((1, width), -1)
    elif model.card.task == "regression":
        asked = tf.zeros((1, width))
    else:  # A changed label is counted by itself, so the map is compared for the export's class.
        asked = tf.one_hot(theirs["probabilities"].argmax(axis=1), width)
    return dict(
        zip(model.model.output_names, map(np.array, explain(model.pixels(photo), asked)), strict=True)
    ), theirs


def _agreement(model: Deployable, answers: Answers) -> tuple[str, bool]:
    """How the labels and maps of whole photos compare, and whether that is close enough."""
    own = readable(model.photos, False, "Verifying", model.card.feeding)
    changes, gaps, pccs, regresses = [], [], [], model.card.task == "regression"
    for file, photo in own if model.photos else ((None, each) for each in _pictures(model, 32)):
        ours, theirs = answers(photo, file)
        right, found = ours[model.network.answers][0], theirs[model.network.answers][0]
        is_off = np.abs(right - found).max() > _MOST_OFF * _size(right)
        changes.append(is_off if regresses else right.max() - right[found.argmax()] > _TIE)
        if model.card.task == "multi_label":
            changes[-1] |= (((right > 0.5) != (found > 0.5)) & (np.abs(right - found) > _TIE)).any()
        gaps.append(np.abs(right - found).max())
        if "cam" in theirs:  # Two flat maps have no correlation, however alike they are.
            is_same = np.abs(ours["cam"] - theirs["cam"]).max() < _TIE
            pccs.append(1.0 if is_same else float(metrics.pcc(theirs["cam"][0], ours["cam"][0])))
    kind = "of your photos" if model.photos else "built-in pictures"
    answer, score = ("value", "value") if regresses else ("label", "probability")
    figures = f"the {answer} differs from explain's for {sum(changes)} of {len(changes)} {kind}"
    figures += f"; the largest gap in a {score} is {max(gaps):.2g}"
    figures += f", and the maps' mean PCC {np.mean(pccs):.3f}" if pccs else ""
    return figures, np.mean(changes) <= _MOST_CHANGED and (not pccs or bool(np.mean(pccs) >= _LEAST_PCC))
