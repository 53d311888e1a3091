"""A model's answers as more and more of each image is removed."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from dcam import metrics
from dcam.errors import DcamError, check_choice, some
from dcam.graph.class_numbers import class_numbers
from dcam.graph.float32 import float32_layers
from dcam.graph.model_inputs import HoldsClassifier
from dcam.io import progress
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.road import removal
from dcam.road.imputers import Imputer, checked_seed, impute
from dcam.road.removal import CONTROLS, FRACTIONS, ORDERS
from dcam.road.scaled_classifier import ScaledClassifier

METRICS = ("accuracy", "probability")
_INTERVAL = ["value", "ci_low", "ci_high", "n"]


def combined(verdicts: np.ndarray, metric: str = "probability") -> np.ndarray:
    """Each image's score."""
    morf, lerf = verdicts[:, :, 1:, METRICS.index(metric)].mean(axis=2).T
    return (lerf - morf) / 2


class Curves:
    """What `curves` returns. Intervals are 95 %, from resamples of the images that all figures share.

    Attributes:
        table: a DataFrame with `method, order, fraction, metric, value, ci_low, ci_high, n`. `order` is
            `morf` or `lerf`, and `metric` is `accuracy` or `probability`.
        scores: one with `method, metric, value, ci_low, ci_high, n`: half of LeRF minus MoRF, averaged over
            the fractions above 0. Higher is more faithful. The best by probability comes first.
    """

    def __init__(self, fractions: Sequence[float], verdicts: Mapping[str, np.ndarray]) -> None:
        """Each method's verdicts are (N, orders, fractions, metrics)."""
        self._verdicts = verdicts
        self._bootstrap = Bootstrap(count := len(verdicts[CONTROLS[0]]))
        rows = [
            [method, ORDERS[o], fractions[f], METRICS[m], *vars(self._mean(each[:, o, f, m])).values(), count]
            for method, each in verdicts.items()
            for o, f, m in np.ndindex(each.shape[1:])
        ]
        self.table = pd.DataFrame(rows, columns=["method", "order", "fraction", "metric", *_INTERVAL])
        rows = [
            [method, metric, *vars(self._mean(self._score(method, metric))).values(), count]
            for method in sorted(verdicts, key=lambda method: -self._score(method).mean())
            for metric in METRICS
        ]
        self.scores = pd.DataFrame(rows, columns=["method", "metric", *_INTERVAL])

    def _score(self, method: str, metric: str = "probability") -> np.ndarray:
        return combined(self._verdicts[method], metric)

    def _mean(self, values: np.ndarray) -> Estimate:
        return Estimate.of(self._bootstrap.replicates(metrics.mean, values))

    def difference(
        self, method: str, baseline: str, metric: str = "probability"
    ) -> tuple[float, float, float]:
        """One method's score minus another's, and the ends of its paired interval."""
        check_choice("metric", metric, METRICS)
        for name in (method, baseline):
            check_choice("method", name, self._verdicts)
        gap = self._mean(self._score(method, metric) - self._score(baseline, metric))
        return gap.value, gap.low, gap.high


@float32_layers()
def curves(
    model: keras.Model | HoldsClassifier,
    images: Any,
    labels: Any,
    maps: Any,
    *,
    fractions: Sequence[float] = FRACTIONS,
    imputer: str | Imputer = "linear",
    scaling: str = "none",
    seed: int = 0,
) -> Curves:
    """Removes pixels in the maps' order, most relevant first and least relevant first, and asks the model.

    A random map, a smooth random map and a centred blob run beside them, as `random`, `smooth_random` and
    `centre`.

    Args:
        model: any Keras image classifier, or a `DebiasedModel`.
        images: a batch, exactly as the model takes it.
        labels: each image's true class number.
        maps: (N, H, W) or coarser, with higher for more relevant; or a dict of such arrays by name. A fourth
            axis of channels is summed.
        fractions: the shares of pixels to remove. 0 is added.
        imputer: `"linear"`, `"fixed"`, or a `function(images, keep)` on the scale 0 to 1, as from
            `train_gain`.
        scaling: the scale of the images, as in `attribute`.
        seed: of the ties, the controls and the noise.
    """
    scaled_model, fractions = ScaledClassifier(model, images, scaling), removal.checked_fractions(fractions)
    if labels is None:
        raise DcamError("labels must give each image's true class number; received None")
    labels = class_numbers(labels, len(images), scaled_model.classifier.class_count, argument="labels")
    named = dict(maps) if isinstance(maps, Mapping) else {"maps": maps}
    if taken := [name for name in named if name in CONTROLS]:
        raise DcamError(f"maps has the name of a control, {some(taken)}; choose another")
    named = {
        name: removal.checked_maps(name, each, len(labels), scaled_model.size) for name, each in named.items()
    }
    return Curves(
        fractions,
        verdicts(
            scaled_model, np.asarray(images), labels, named, fractions, imputer, checked_seed(seed) or 0
        ),
    )


def filler(imputer: str | Imputer, seed: int) -> Imputer:
    if callable(imputer):
        return imputer
    check_choice("imputer", imputer, ("linear", "fixed"))
    return functools.partial(impute, seed=seed, method=imputer)


def verdicts(
    scaled_model: ScaledClassifier,
    images: np.ndarray,
    labels: np.ndarray,
    maps: Mapping[str, np.ndarray],
    fractions: Sequence[float],
    imputer: str | Imputer,
    seed: int,
) -> dict[str, np.ndarray]:
    """What `Curves` takes. All methods meet the same ties and the same draws of noise."""
    rng = np.random.default_rng(seed)
    maps = {**maps, **{name: removal.control(name, len(images), scaled_model.size, rng) for name in CONTROLS}}
    found = {
        name: np.empty((len(images), len(ORDERS), len(fractions), len(METRICS)), np.float32) for name in maps
    }
    with progress.bar("Removing pixels", len(images) * len(maps)) as bar:
        for rows in scaled_model.batches(len(images)):
            unit, own_seed = scaled_model.to_unit(images[rows]), int(rng.integers(2**63))
            whole, fill = scaled_model.verdicts(images[rows], labels[rows]), filler(imputer, own_seed)
            for name, each in maps.items():
                ranks = removal.ranks(each[rows], scaled_model.size, np.random.default_rng(own_seed))
                for o, f in np.ndindex(len(ORDERS), len(fractions)):
                    keep, verdict = removal.kept(ranks, fractions[f], ORDERS[o]), whole
                    if not keep.all():
                        filled = np.asarray(fill(unit, keep))
                        if filled.shape != unit.shape or not np.isfinite(filled).all():
                            raise DcamError(f"imputer must return finite images of shape {unit.shape}")
                        verdict = scaled_model.verdicts(scaled_model.from_unit(filled), labels[rows])
                    found[name][rows, o, f] = verdict
                bar.update(len(rows))
    return found
