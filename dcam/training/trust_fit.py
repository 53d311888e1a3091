"""Fitting a trained model's trust. The expected match is calibrated on the validation photos."""

import dataclasses
from collections.abc import Sequence

import keras
import numpy as np

from dcam import metrics
from dcam.features.live import LiveFeatures, View, evenly_spaced, in_batches
from dcam.io import cluster, progress
from dcam.models.familiarity import Kind, measured
from dcam.models.predictions import Predictions
from dcam.models.trust import signs, trust_head
from dcam.training.linear_probe import logistic_regression
from dcam.training.loop import Trainer

_MOST_OF_A_KIND, _MOST_TRIED, _MOST_DRAWS, _CLEAN_SHARE = 1200, 600, 4, 0.2
# The photo's many statistics are held back, so that they do not drown the answer's few figures.
_STATISTICS_WEIGHT, _FIGURES, _PENALTY = 0.25, 4, 0.3


def statistics_of(view: View, statistics: keras.Model, most: int = _MOST_OF_A_KIND) -> np.ndarray:
    """Those of at most so many of the view's photos, at even steps."""
    batches = in_batches(evenly_spaced(len(view.levels), most), 32)
    return measured(statistics, progress.counted(view.pixels(batches), "Measuring", "batches"))


def fit_trust(
    trainer: Trainer, statistics: keras.Model, teacher: Predictions, others: Sequence[View], seed: int
) -> keras.Model:
    """`teacher` has its outputs on the validation photos, and `others` are a camera's own."""
    features = trainer.features
    rng, has_clean = np.random.default_rng([seed, *b"trust"]), features.bias.has_clean_photos
    biased = features.drawn("train", rng)
    views = [dataclasses.replace(biased, levels=0 * biased.levels)] if has_clean else []
    # Two photos are the least that have a spread, and a lone one is taken twice.
    kinds = [
        Kind.of(np.resize(x, (max(2, len(x)), x.shape[1])))
        for x in (statistics_of(view, statistics) for view in (*views, biased, *others))
    ]
    rows, matches = [], []
    for _ in range(np.clip(_MOST_TRIED // len(teacher.cams), 1, _MOST_DRAWS)):
        view = features.drawn("validation", rng)
        view.levels[(rng.random(len(view.levels)) < _CLEAN_SHARE) & has_clean] = 0
        some = np.sort(rng.permutation(len(view.levels))[:_MOST_TRIED])
        answers = trainer.predict(LiveFeatures(view, features.trunk), False, "Calibrating the trust", some)
        own, labels = measured(statistics, view.pixels(in_batches(some, 32))), view.photos.labels[some, 0]
        top = answers.probabilities.max(axis=1)
        asked = answers.probabilities[np.arange(len(some)), labels] if trainer.task.classifies else top
        cases = [(asked, answers.cams, teacher.cams, labels >= 0)]
        cases += [(top, answers.predicted_cams, teacher.predicted_cams, top >= 0)] if has_clean else []  # type: ignore[list-item]
        for probability, cams, clean, is_used in cases:
            rows.append(
                np.array(signs(own, np.float32(kinds[0].distance(own)), probability, cams[:, 0]))[is_used]
            )
            # An empty map is never trusted, so it has nothing to teach.
            matches.append(
                np.where(cams[:, 0].any(axis=(1, 2)), metrics.pcc(cams[:, 0], clean[some, 0]), np.nan)[
                    is_used
                ]
            )
    head = trust_head(
        trainer.network.assemble(False), statistics, kinds, _fitted(*map(np.concatenate, (rows, matches)))
    )
    head.set_weights(cluster.from_chief(head.get_weights()))
    return head


def _fitted(rows: np.ndarray, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of a logistic regression of the PCCs, with those below 0 taken as 0."""
    scales = np.where(np.arange(rows.shape[1]) < _FIGURES, 1, _STATISTICS_WEIGHT) / (rows.std(axis=0) + 0.02)
    weights, truth = np.isfinite(matches) + 1e-6, np.nan_to_num(matches).clip(0, 1)[:, None]
    kernel, bias = logistic_regression(rows * scales, truth, weights, "sigmoid", _PENALTY / len(rows))
    return kernel * scales[:, None], bias
