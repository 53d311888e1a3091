"""ROAD in a study: is the debiased map faithful to its own model, and does it find what the teacher needs?"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dcam.evaluation import REGULAR
from dcam.evaluation.evaluator import Trial
from dcam.features.live import pixels
from dcam.graph.grid import covering
from dcam.io.files import read_arrays, write_arrays
from dcam.io.progress import line
from dcam.report.finding import lead
from dcam.report.road_section import StudyTest
from dcam.road.removal import FRACTIONS
from dcam.road.removal_curves import verdicts
from dcam.road.scaled_classifier import ScaledClassifier
from dcam.runs.folder import RunFolder
from dcam.runs.model_spec import stored_model
from dcam.runs.road import labelled
from dcam.training.variants import VARIANTS, Job

from .plan import StudyPlan

CLEAN, UNBIASED = "clean", "unbiased"


def road_test(plan: StudyPlan, folder: RunFolder, trial: Trial) -> StudyTest:
    """Tests the saved teacher and the report's leading variant."""
    count = plan.road_photos
    variant, file = VARIANTS[lead(plan.variants)], folder.work(trial.seed) / f"road@{count}.npz"
    if not file.exists():
        job = Job((variant,), None if variant.multi_bias else plan.bias.components[0].strongest)
        names = {REGULAR: REGULAR, variant.name: job.name}
        models = {name: plan.model_path(trial.seed, saved) for name, saved in names.items()}
        with folder.timing("road"):
            write_arrays(file, _measure(plan, trial, count, models))
    return StudyTest(read_arrays(file), variant.name)


def _measure(plan: StudyPlan, trial: Trial, count: int, models: Mapping[str, Path]) -> dict[str, np.ndarray]:
    """Verdicts by `judge/method`, for maps of the photos at the strongest level.

    Each of `models` judges its own map on those photos. The judge `clean` is the regular model on the clean
    photos, and it judges every map and the Unbiased-CAM.
    """
    photos, bias = plan.splits["test"], plan.bias.components[0]
    positions = np.sort(np.random.default_rng(0).permutation(labelled(photos))[:count])
    size, box = plan.model.network.image_size, plan.model.network.cam_box
    answers = {UNBIASED: trial.teacher, **{name: trial.predictions(name, bias.strongest) for name in models}}
    maps = {name: covering(each.cams[positions, 0], size, box) for name, each in answers.items()}
    tests = {name: (name, bias.strongest, {name: maps[name]}) for name in models}
    tests[CLEAN] = (REGULAR, 0.0, maps)
    found = {}
    for test, (name, level, some) in tests.items():
        line(f"ROAD with {name}, {bias.describe(level)}")
        network = stored_model(models[name]).spec.network
        images = pixels(photos, positions, bias, level)
        judge, labels = ScaledClassifier(network.classifier(), images, "none"), photos.labels[positions, 0]
        for method, each in verdicts(judge, images, labels, some, FRACTIONS, "linear", trial.seed).items():
            found[f"{test}/{method}"] = each
    return found
