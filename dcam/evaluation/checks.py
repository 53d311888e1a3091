"""Checks of a map that do not compare it with the teacher's."""

import cv2
import numpy as np

from dcam import metrics
from dcam.data.dataset import Photos
from dcam.data.images import decode
from dcam.evaluation.predictor import Predictor
from dcam.features.live import FeatureSource
from dcam.models.grid import WHOLE, Box
from dcam.models.predictions import Predictions

RANDOMISED_PHOTOS = 64


def mask_coverage(photos: Photos, size: tuple[int, int], box: Box = WHOLE) -> np.ndarray | None:
    """(N, h, w): the share of each cell that the object covers. None unless every photo has a mask."""
    coverage = np.empty((len(photos), *size), np.float32)
    for position in range(len(photos)):
        if (mask := photos[position].mask) is None:
            return None
        inside = (decode(mask)[..., 0] > 127).astype(np.float32)
        top, left, bottom, right = np.multiply(np.clip(box, 0, 1), inside.shape * 2).round().astype(int)
        coverage[position] = cv2.resize(
            inside[top:bottom, left:right], size[::-1], interpolation=cv2.INTER_AREA
        )
    return coverage


def mask_share(cams: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """The share of each map that lies on the object. An empty map scores 0."""
    return (cams * coverage).sum(axis=(-2, -1)) / np.maximum(cams.sum(axis=(-2, -1)), 1e-30)


def randomisation(predict: Predictor, source: FeatureSource, intact: Predictions) -> dict[str, np.ndarray]:
    """Adebayo et al. 2018: each photo's PCC with its own map as the head, then the tail too, is scrambled.

    Shuffling a kernel keeps its scale, so the maps differ by what was learned rather than by overflow. The
    photos outside an evenly spaced sample are NaN.
    """
    network = predict.network
    labels, rng, weights = source.view.photos.labels, np.random.default_rng(0), network.get_weights()
    sample = np.unique(np.linspace(0, len(labels) - 1, RANDOMISED_PHOTOS).astype(int))
    outcome = {}
    for metric, part in (("pcc_random_head", network.head), ("pcc_random_tail", network.tail)):
        for kernel in (variable for variable in part.weights if variable.ndim > 1):
            kernel.assign(rng.permuted(kernel.numpy()))
        cams = np.nan_to_num(predict(source, intact.levels is not None, "Scrambled weights", sample).cams)
        outcome[metric] = np.full(len(labels), np.nan)
        outcome[metric][sample] = metrics.over_labels(metrics.pcc(cams, intact.cams[sample]), labels[sample])
    network.set_weights(weights)
    return outcome
