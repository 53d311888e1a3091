"""Finding how a user's model is fed: from their flags, the model itself, and any labelled photos."""

import dataclasses
import textwrap
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from dcam.data.feeding import AS_KERAS_LOADS, Feeding
from dcam.data.photo_sample import PhotoSample
from dcam.data.value_range import AUTO
from dcam.errors import DcamError, some
from dcam.feeding.clues import Clue, scaling_clue, stated_parts
from dcam.feeding.fed_classifier import FedClassifier
from dcam.feeding.scaling import Scaling, with_scaling
from dcam.feeding.trial import CLEAR, Trial, lead
from dcam.graph.classifier import Classifier
from dcam.io.progress import log

Evidence = dict[str, str]
"""For each field of a `Feeding`, why it has its value."""
GIVEN = "as given"
_UNLABELLED_PHOTOS = 16
# With fewer photos than this, two scalings that do equally well have not been shown to be alike.
_ENOUGH_FOR_A_TIE = 30
_ABOVE_CHANCE = 2.0  # In standard errors.
_RANGES = {"none": "0 to 255", "unit": "0 to 1", "tf": "-1 to 1"}


def find_feeding(
    model: keras.Model,
    classifier: Classifier,
    classes: list[str],
    given: Mapping[str, Any],
    sample: PhotoSample,
    picks_one: bool,
) -> tuple[Feeding, Evidence]:
    """`classes` is the usual order of the outputs, and `given` holds the parts that the user named."""
    fed = FedClassifier(classifier)
    stated, source = stated_parts(model, fed.size)
    usual = AS_KERAS_LOADS.overruled({"classes": tuple(classes), **stated, **given}).ranged(sample.extent)
    evidence = dict.fromkeys(vars(usual), "as Keras loads photos; only labelled photos can show otherwise")
    evidence |= dict.fromkeys(stated, source) | {"value_range": "the fewest bits that hold the photos"}
    if "scaling" in {**stated, **given}:
        clue = Clue([usual.scaling], source)
    else:
        clue = scaling_clue(fed, usual, [sample.read(n) for n in range(min(len(sample), _UNLABELLED_PHOTOS))])
    usual = with_scaling(usual, clue.scalings[0]).overruled(given)
    Scaling.of(usual, fed.channels)  # A scaling that does not suit the model is refused before any trial.
    evidence["scaling"], found = clue.reason, None
    if (truth := sample.truth(usual.classes)) is not None:
        trial = Trial(fed, sample.read, truth, picks_one, "classes" not in given)
        found = _by_labels(trial, usual, clue, given, sample, evidence)
    if found is None:
        if len(clue.scalings) > 1:
            choices = (f"{name} ({_RANGES[name]})" if name in _RANGES else name for name in clue.scalings)
            raise DcamError(
                f"cannot tell how the model's input is scaled ({clue.reason}); give --scaling as in its "
                f"training, which may be {some(choices)}"
                + ("" if truth is not None or fed.regresses else ", or use photos in class folders")
            )
        is_named = "classes" in given or (truth is not None and not sample.is_tentative)
        found = usual if is_named else usual.overruled({"classes": numbered(len(classes))})
        evidence["classes"] = "sorted" if is_named else "numbered; name them with --classes"
    return found, evidence | dict.fromkeys(given, GIVEN)


def numbered(count: int) -> tuple[str, ...]:
    """The names of outputs that nobody has named. Only a regression model has a single one."""
    return tuple(map(str, range(count))) if count > 1 else ("value",)


def _by_labels(
    trial: Trial,
    usual: Feeding,
    clue: Clue,
    given: Mapping[str, Any],
    sample: PhotoSample,
    evidence: Evidence,
) -> Feeding | None:
    """None if the labels settle nothing. Otherwise `evidence` gains what they showed."""
    # Two folders may be day and night rather than classes, and a wrong feeding can tell those apart.
    chosen = trial.best(usual, clue.scalings, given, not sample.is_tentative or len(usual.classes) > 2)
    outcome, chance = trial.outcome(chosen), trial.chance()
    is_weak = sample.is_tentative and outcome.losses.mean() > 0.8 * chance.mean()
    if is_weak or lead(outcome.losses, chance) < _ABOVE_CHANCE:
        return None
    score = f"the model is right on {outcome.accuracy:.0%} of {trial.count:,} labelled photos"
    for name in vars(usual):
        is_usual = evidence[name].startswith("as Keras") and name != "classes"
        evidence[name] = (
            "as Keras loads photos, and no other is clearly better" if is_usual else evidence[name]
        )
    for name, value in with_scaling(usual, chosen.scaling).overruled(given).parts.items():
        if value != getattr(chosen, name):
            rival = trial.outcome(chosen.overruled({name: value}))
            evidence[name] = f"{score}, against {rival.accuracy:.0%} with {flag(name, value)}"
    if others := [name for name in clue.scalings if name != chosen.scaling]:
        orders = {name: with_scaling(chosen, name).channel_order for name in (chosen.scaling, *others)}
        keeps = chosen.channel_order == orders[chosen.scaling]
        rivals = {
            name: trial.outcome(
                (with_scaling(chosen, name) if keeps else chosen).overruled({"scaling": name, **given})
            )
            for name in others
        }
        name, rival = min(rivals.items(), key=lambda pair: pair[1].losses.mean())
        if lead(outcome.losses, rival.losses) < CLEAR and trial.count < _ENOUGH_FOR_A_TIE:
            return None
        evidence["scaling"] = f"{score}, against {rival.accuracy:.0%} with {flag('scaling', name)}"
    classes = tuple(np.array(usual.classes, object)[np.argsort(trial.class_order(chosen))])
    evidence["classes"] = f"{'sorted' if classes == usual.classes else 'matched to its answers'}; {score}"
    return dataclasses.replace(chosen, classes=classes)


def flag(name: str, value: Any) -> str:
    return f"--{'' if value else 'no'}{name}" if isinstance(value, bool) else f"--{name}={value}"


def described(feeding: Feeding, evidence: Evidence) -> list[str]:
    """Each part as the flag that would overrule it. Parts with the same evidence share a line."""
    by_reason: dict[str, list[str]] = {}
    for name, value in feeding.parts.items():
        if value != AUTO:
            by_reason.setdefault(evidence[name], []).append(flag(name, value))
    return [f"{' '.join(flags)} ({reason})" for reason, flags in by_reason.items()]


def announce(feeding: Feeding, evidence: Evidence) -> None:
    wrapped = (
        part
        for line in described(feeding, evidence)
        for part in textwrap.wrap(line, 100, subsequent_indent="  ", break_on_hyphens=False)
    )
    log.info("Feeding   %s", f"\n{' ' * 10}".join(wrapped))
    log.info("Classes   %s (%s)", some(feeding.classes, 12), evidence["classes"])
