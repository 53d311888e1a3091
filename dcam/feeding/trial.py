"""Trying feedings on labelled photos, and taking the one under which the model is right.

Two feedings are compared photo by photo, on the log loss. Each gets the temperature that suits it best, so
that one which only makes the model surer gains nothing.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from dcam.data.feeding import FRAMING, Feeding
from dcam.data.transparency import TRANSPARENCIES
from dcam.data.value_range import AUTO, FULL
from dcam.feeding.fed_classifier import FedClassifier
from dcam.feeding.scaling import usual_order, with_scaling
from dcam.io import progress
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead

MOST_PHOTOS = 1024
# Candidates that fall clearly behind are dropped after each of these numbers of photos.
_ROUNDS = (16, 48, 128, 384, MOST_PHOTOS)
# A lead of this many standard errors is clear, and one under the second is not worth more photos.
CLEAR, _HINT = 2.5, 1.0
_LEAST_GAIN = 0.004  # In nats a photo.
_BATCH_SIZE = 16
# As Keras' loader and OpenCV resize, as ImageDataGenerator does, as torchvision does, and as Pillow does.
_RESIZES = (("bilinear", False), ("nearest", False), ("bilinear", True), ("bicubic", True))


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How a model does on the photos under one feeding."""

    losses: np.ndarray
    accuracy: float
    order: np.ndarray
    """For each class, the output that scores it."""


def lead(losses: np.ndarray, rival: np.ndarray) -> float:
    """By how many standard errors `losses` are the lower. It cannot pass the square root of their number."""
    gains = rival - losses
    return float(gains.sum() / np.linalg.norm(gains)) if abs(gains.mean()) > _LEAST_GAIN else 0.0


class Trial:
    """Runs the model on more of the photos only as a comparison needs them.

    Args:
        read: returns the RGB or RGBA photo at a position. The photos must be in a random order.
        truth: (photos, classes) booleans.
        may_reorder: whether the outputs may be in another order than the classes.
    """

    def __init__(
        self,
        model: FedClassifier,
        read: Callable[[int], np.ndarray],
        truth: np.ndarray,
        picks_one: bool,
        may_reorder: bool,
    ) -> None:
        self._model, self._read, self._picks_one, self._may_reorder = model, read, picks_one, may_reorder
        self._truth, self._logits = truth[:MOST_PHOTOS], dict[Feeding, list[np.ndarray]]()
        self._has_transparency = False
        self.count = 0
        """How many photos the last choice rests on."""

    def best(
        self, usual: Feeding, likely: Sequence[str], given: Mapping[str, Any], is_wide: bool = True
    ) -> Feeding:
        """The feeding nearest to `usual` that is not clearly worse than the best.

        Any of the `likely` scalings counts as usual. Unless `is_wide`, no other is tried, nor inversion.
        """

        def departures(feeding: Feeding) -> int:
            own = with_scaling(usual, feeding.scaling).overruled(given)
            changed = {name for name, value in feeding.parts.items() if value != getattr(own, name)}
            is_resized = bool(changed & {"interpolation", "antialias"})
            return (
                len(changed - {"interpolation", "antialias"})
                + is_resized
                + 2 * (feeding.scaling not in likely)
            )

        chosen, seen = usual, []
        self._extend([usual], min(_ROUNDS[1], len(self._truth)))
        while chosen not in seen:
            seen.append(chosen)
            near = self._neighbours(chosen, self._model.scalings if is_wide else likely, is_wide)
            chosen = self._race(list(dict.fromkeys([*seen, *(x.overruled(given) for x in near)])), departures)
        return chosen

    def _neighbours(self, feeding: Feeding, scalings: Sequence[str], may_invert: bool) -> list[Feeding]:
        """The parts that spoil each other's evidence are varied together."""
        orders = ("rgb", "bgr") if self._model.channels == 3 else ("rgb",)
        changes: list[dict[str, Any]] = [
            {"scaling": scaling, "channel_order": order, "invert": invert}
            for invert in ((False, True) if may_invert else (False,))
            for scaling in scalings
            for order in sorted(orders, key=lambda order: order != usual_order(scaling))
        ]
        changes += [
            {"crop": crop, "interpolation": interpolation, "antialias": antialias}
            for crop, (interpolation, antialias) in itertools.product((False, True), _RESIZES)
        ]
        changes += [{"transparency": name} for name in TRANSPARENCIES[:3] if self._has_transparency]
        if feeding.value_range != AUTO:  # Keras' loader keeps the high byte, whatever the data's depth.
            changes.append({"value_range": FULL})
        return [feeding.overruled(change) for change in changes]

    def _race(self, running: list[Feeding], departures: Callable[[Feeding], int]) -> Feeding:
        for self.count in sorted({min(count, len(self._truth)) for count in _ROUNDS}):
            self._extend(running, self.count)
            losses = {each: self.outcome(each).losses for each in running}
            leader = min(running, key=lambda each: losses[each].mean())
            behind = {each: lead(losses[leader], losses[each]) for each in running}
            # The fewer the photos, the more often noise looks clear, so early rounds ask for more.
            bar = CLEAR if self.count >= min(len(self._truth), _ROUNDS[2]) else CLEAR + 0.5
            running = [each for each in running if behind[each] <= bar]
            chosen = min(running, key=lambda each: (departures(each), round(losses[each].mean(), 4)))
            if self.count >= _ROUNDS[3] and behind[chosen] < _HINT:
                break
        return chosen

    def _extend(self, feedings: Sequence[Feeding], count: int) -> None:
        """Each photo is decoded once for all the feedings. Those that give the same input share one run."""
        known = {each: self._logits.setdefault(each, []) for each in feedings}
        size, first = self._model.size, min(map(len, known.values()))
        batches = [
            range(n, min(n + _BATCH_SIZE, count)) for n in range(first * _BATCH_SIZE, count, _BATCH_SIZE)
        ]
        with progress.bar("Finding how the model is fed", sum(map(len, batches))) as bar:
            for number, batch in enumerate(batches, first):
                lacking = {each: _framing(each) for each in feedings if len(known[each]) == number}
                framings = {framing: each for each, framing in lacking.items()}

                def load(position: int, framings: Mapping[Any, Feeding] = framings) -> list[np.ndarray]:
                    photo = self._read(position)
                    self._has_transparency |= photo.shape[2] == 4
                    return [each.pixels(photo, size) for each in framings.values()]

                pixels = dict(
                    zip(framings, map(np.stack, zip(*map_ahead(load, batch, 2), strict=True)), strict=True)
                )
                contents, answers = {framing: digest(each) for framing, each in pixels.items()}, {}
                for each, framing in lacking.items():
                    if (
                        key := (contents[framing], each.scaling, each.channel_order, each.invert)
                    ) not in answers:
                        answers[key] = self._model.logits(pixels[framing], each)
                    known[each].append(answers[key])
                bar.update(len(batch))

    def outcome(self, feeding: Feeding) -> Outcome:
        """Classes keep their order, unless one found on half the photos is clearly better on the rest."""
        self._extend([feeding], self.count)
        logits, truth = np.concatenate(self._logits[feeding])[: self.count], self._truth[: self.count]
        logits = logits - logits.mean(axis=1, keepdims=True) if self._picks_one else logits
        logits = logits / (np.sqrt(np.mean(np.square(logits, dtype=float))) or 1)
        order, losses = np.arange(truth.shape[1]), self._losses(logits, truth)
        if (
            self._may_reorder
            and (matched := _matched(logits, truth, self._picks_one)).tolist() != order.tolist()
        ):
            # Each class's photos go to the halves in turn.
            ranked, crossed = np.argsort(truth.argmax(axis=1), kind="stable"), np.empty_like(logits)
            for own, other in itertools.permutations((ranked[::2], ranked[1::2])):
                crossed[own] = logits[own][:, _matched(logits[other], truth[other], self._picks_one)]
            if lead(reordered := self._losses(crossed, truth), losses) > CLEAR:
                order, losses = matched, reordered
        right = truth[np.arange(len(truth)), logits[:, order].argmax(axis=1)]
        return Outcome(losses, float(right.mean()), order)

    def class_order(self, feeding: Feeding) -> np.ndarray:
        """Two classes that the model confuses are easily swapped, so a new order rests on all the photos."""
        if np.any(np.diff(order := self.outcome(feeding).order) < 0):
            self.count = len(self._truth)
            order = self.outcome(feeding).order
        return order

    def chance(self) -> np.ndarray:
        """The losses of a model that knows how common each class is, and nothing else."""
        truth = self._truth[: self.count]
        return self._log_losses(np.broadcast_to(truth.mean(axis=0), truth.shape), truth)

    def _losses(self, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
        tempered = (_probabilities(logits * factor, self._picks_one) for factor in np.geomspace(0.01, 10, 25))
        return min((self._log_losses(each, truth) for each in tempered), key=np.mean)

    def _log_losses(self, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """A floor keeps one wrongly labelled photo from deciding."""
        if self._picks_one:
            return -np.log(0.99 * (probabilities * truth).sum(axis=1) + 0.01 / truth.shape[1])
        return -np.log(0.99 * np.where(truth, probabilities, 1 - probabilities) + 0.005).sum(axis=1)


def _framing(feeding: Feeding) -> tuple[Any, ...]:
    return tuple(getattr(feeding, name) for name in FRAMING)


def _probabilities(logits: np.ndarray, picks_one: bool) -> np.ndarray:
    return scipy.special.softmax(logits, axis=1) if picks_one else scipy.special.expit(logits)


def _matched(logits: np.ndarray, truth: np.ndarray, picks_one: bool) -> np.ndarray:
    """For each class, the output that scores it. A class keeps its place unless its photos object."""
    votes = truth.T @ _probabilities(3 * logits, picks_one) + 0.25 * np.eye(truth.shape[1])
    return scipy.optimize.linear_sum_assignment(votes, maximize=True)[1]
