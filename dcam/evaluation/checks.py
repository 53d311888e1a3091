"""Checks of a map that do not compare it with the teacher's."""

import numpy as np

from dcam import metrics
from dcam.evaluation.predictor import Predictor
from dcam.features.live import FeatureSource, evenly_spaced
from dcam.models.predictions import Predictions

RANDOMISED_PHOTOS = 64


def randomisation(predict: Predictor, source: FeatureSource, intact: Predictions) -> dict[str, np.ndarray]:
    """Adebayo et al. 2018: each photo's PCC with its own map as the head, then the tail too, is scrambled.

    Shuffling a kernel keeps its scale, so the maps differ by what was learned rather than by overflow. The
    photos outside an evenly spaced sample are NaN.
    """
    network = predict.network
    labels, rng, weights = source.view.photos.labels, np.random.default_rng(0), network.get_weights()
    sample = evenly_spaced(len(labels), RANDOMISED_PHOTOS)
    outcome = {}
    for metric, part in (("pcc_random_head", network.head), ("pcc_random_tail", network.tail)):
        for kernel in (variable for variable in part.weights if variable.ndim > 1):
            kernel.assign(rng.permuted(kernel.numpy()))
        cams = np.nan_to_num(predict(source, intact.levels is not None, "Scrambled weights", sample).cams)
        outcome[metric] = np.full(len(labels), np.nan)
        outcome[metric][sample] = metrics.over_labels(metrics.pcc(cams, intact.cams[sample]), labels[sample])
    network.set_weights(weights)
    return outcome
