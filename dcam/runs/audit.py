"""`dcam audit`: where a model fails, and whether its maps lie on the objects."""

import dataclasses
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.evaluation import REGULAR
from dcam.evaluation.audit import Audit
from dcam.evaluation.predictor import Predictor
from dcam.features.live import View, in_batches
from dcam.features.sources import FeatureSources
from dcam.io.devices import true_float32
from dcam.io.storage import new_folder
from dcam.models.predictions import Predictions
from dcam.report.audit import write_audit
from dcam.runs.camera_profile import as_taken
from dcam.runs.evaluate import EvaluationPlan
from dcam.runs.lifecycle import announce


@true_float32()
def run_audit(plan: EvaluationPlan, out: Path) -> Audit:
    """Runs the plan's models on its photos as they are."""
    model, network, photos = plan.model, plan.model.network, plan.offered
    if not model.task.classifies:
        raise DcamError(f"an audit tests a classifier, but this model gives {model.task.outputs}")
    weights = dict.fromkeys(plan.variants, plan.variant_weights)
    weights |= {REGULAR: network.get_weights()} if plan.teacher.is_a_model else {}
    settings = dataclasses.replace(plan.settings, cache=False)
    predict = Predictor(network, FeatureSources(network.trunk, {"test": photos}, plan.bias, settings))
    announce(plan)
    with new_folder(out) as draft:
        answers = {}
        for variant, own in weights.items():
            assert own is not None
            network.set_weights(own)
            answers[variant] = predict(predict.features.source("test", 0.0), False, f"Testing {variant}")
        trust = _trust(plan.trust, as_taken(photos), next(iter(answers.values()))) if plan.trust else None
        is_counted = np.isin(photos.numbers, plan.splits["test"].numbers)
        audit = Audit(
            model.backbone, model.task, model.classes, photos, is_counted, network.cam_box, answers, trust
        )
        audit.write_tables(draft)
        used = f"{is_counted.sum():,} photos of {plan.dataset.name}, as they are. "
        used += f"The maps are {model.method} of the layer {model.layer}."
        title = f"Audit of {'the debiased ' if plan.variants else ''}{model.backbone}, on {plan.dataset.name}"
        write_audit(audit, draft, title, used, [*plan.photo_notes, *plan.dataset.remarks])
    return audit


def _trust(head: keras.Model, view: View, answers: Predictions) -> np.ndarray:
    assert answers.predicted_cams is not None
    run = tf.function(
        lambda *inputs: head(list(inputs)), [tf.TensorSpec(x.shape) for x in head.inputs], autograph=False
    )
    batches, said, cams = (
        in_batches(np.arange(len(view.levels)), 32),
        answers.probabilities,
        answers.predicted_cams,
    )
    pairs = zip(view.pixels(batches), batches, strict=True)
    return np.concatenate([run(pixels, 0 * said[rows], said[rows], cams[rows, 0]) for pixels, rows in pairs])
