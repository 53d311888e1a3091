"""ROAD in a study: is the debiased map faithful to its own model, and does it find what the teacher needs?"""

from collections.abc import Mapping

import numpy as np

from dcam.data.features import pixels
from dcam.evaluation.predictions import Trial
from dcam.models.network import Network, Weights
from dcam.progress import line
from dcam.road.judge import Judge
from dcam.road.ranking import labelled
from dcam.road.removal import FRACTIONS
from dcam.road.removal_curves import verdicts
from dcam.training.plan import Plan
from dcam.training.variants import REGULAR

CLEAN, UNBIASED = "clean", "unbiased"


def measure(plan: Plan, trial: Trial, models: Mapping[str, tuple[Network, Weights]]) -> dict[str, np.ndarray]:
    """Verdicts by `judge/method`, for maps of the photos at the strongest level.

    Each of `models` judges its own map on those photos. The judge `clean` is the regular model on the clean
    ones; it takes every map, and the Unbiased-CAM.
    """
    photos, bias = plan.parts["test"], plan.bias.components[0]
    positions = np.sort(np.random.default_rng(0).permutation(labelled(photos))[: plan.road_photos])
    maps = {name: trial.predictions(name, bias.strongest).cams[positions, 0] for name in models}
    tests = {name: (name, bias.strongest, {name: maps[name]}) for name in models}
    tests[CLEAN] = (REGULAR, 0.0, {UNBIASED: trial.teacher.cams[positions, 0], **maps})
    found = {}
    for test, (name, level, some) in tests.items():
        line(f"ROAD with {name}, {bias.describe(level)}")
        network, weights = models[name]
        network.set_weights(weights)
        images = pixels(photos, positions, bias, level, network.image_size)
        judge, labels = Judge(network.classifier(), images, "none"), photos.labels[positions, 0]
        for method, each in verdicts(judge, images, labels, some, FRACTIONS, "linear", trial.seed).items():
            found[f"{test}/{method}"] = each
    return found
