"""`dcam evaluate`: a finished model is tested under a bias, beside its teacher."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam import cluster
from dcam.biases import BIASES, Bias, Levels, Named
from dcam.biases.camera import Camera
from dcam.biases.day_to_night import DayToNight
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice, some
from dcam.evaluation import REGULAR, readable
from dcam.evaluation.evaluator import Evaluator
from dcam.evaluation.predictor import Predictor
from dcam.features.sources import FeatureSources
from dcam.models.model_folder import Card
from dcam.models.network import Weights
from dcam.runs import costs
from dcam.runs.bias_choice import bias_for
from dcam.runs.frame import Summary, concluded, started
from dcam.runs.model_spec import ModelSpec, stored_spec
from dcam.runs.plan import Plan
from dcam.runs.splits import choose
from dcam.runs.targets import mean_cam_of, saved_targets, warn_if_guessing
from dcam.runs.teacher_labels import with_labels
from dcam.training.presets import preset_settings
from dcam.training.teachers import Teacher, teacher_for


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationPlan(Plan):
    """The model's network holds the teacher. There is at most one variant."""

    variant_weights: Weights | None = None
    mean_cam: np.ndarray | None = None
    """The mean map of the model's training photos, if it is known."""
    known_biases: tuple[str, ...] = ()
    """The biases that the model was trained for, which need not be the ones tested."""


def plan_for_folder(
    folder: Path,
    dataset: Dataset,
    bias: Named | None,
    levels: Levels,
    split: str | None,
    flags: dict[str, Any],
) -> EvaluationPlan:
    """Tests a model that dcam trained."""
    model, card, teacher_weights = stored_spec(folder)
    if (dataset.task, card.task) == ("multi_label", "single_label"):
        raise DcamError(f"{folder}: picks one class, but {dataset.name} has photos with several labels")
    weights = model.network.get_weights(with_level=True)
    model.network.set_weights(teacher_weights or weights)
    is_new = dataset.fingerprint != card.provenance["settings"]["data_fingerprint"]
    plan = _plan(model, dataset, _own_bias(folder, card, dataset, bias, levels), split, is_new, flags)
    if plan.teacher.is_a_model and not teacher_weights:
        note = "This model has no teacher, so PCC compares with its own maps of the clean photos."
        plan = dataclasses.replace(
            plan, teacher=Teacher("the model itself", False), notes=(*plan.notes, note)
        )
    if card.variant != REGULAR or not plan.teacher.is_a_model:
        plan = dataclasses.replace(plan, variants=(card.variant,), variant_weights=weights)
    return dataclasses.replace(
        plan,
        preset=card.provenance["preset"],
        mean_cam=np.array(card.mean_cam, np.float32) if card.mean_cam else None,
        known_biases=tuple(each["name"] for each in card.bias_components),
    )


def plan_for_classifier(
    model: ModelSpec,
    dataset: Dataset,
    bias: Named | None,
    levels: Levels,
    split: str | None,
    flags: dict[str, Any],
) -> EvaluationPlan:
    """Tests a plain Keras classifier against its own maps of the clean photos."""
    plan = _plan(model, dataset, bias_for(dataset, bias, levels), split, True, flags)
    note = "The constant map is the mean of the test photos' own maps, which flatters it a little."
    return dataclasses.replace(plan, notes=(*plan.notes, note))


def run_evaluation(plan: EvaluationPlan, out: Path) -> Summary | None:
    with started(plan, out, plan.variant_weights) as folder:
        plan = with_labels(plan, folder)
        network, photos, seed = plan.model.network, plan.splits["test"], plan.settings.seed
        features = FeatureSources(network.trunk, plan.splits, plan.bias, plan.settings, folder.timing)
        if not cluster.exists(out / "results.csv"):
            costs.check_cache(plan, features)
        predict, work = Predictor(network, features), folder.work(seed)
        teacher = saved_targets(plan, predict, "test", work)
        warn_if_guessing(plan.model, teacher, photos, folder.record["notes"])
        mean_cam = mean_cam_of(teacher, photos) if plan.mean_cam is None else plan.mean_cam
        evaluator = Evaluator(
            plan.bias.components, plan.known_biases, work / "predictions", seed, teacher, mean_cam
        )
        if plan.teacher.is_a_model:
            evaluator.test_teacher(predict, network.get_weights())
            evaluator.test_saved(predict, REGULAR)
            evaluator.test_restored(predict)
        if plan.variant_weights:
            evaluator.test(predict, plan.variants[0], plan.variant_weights)
            evaluator.test_saved(predict, plan.variants[0])
        return concluded(plan, folder, [evaluator.trials], known_biases=plan.known_biases)


def _own_bias(folder: Path, card: Card, dataset: Dataset, named: Named | None, levels: Levels) -> Bias:
    """The biases and levels that the model was trained for, except where the user names others."""
    known = {each["name"]: each["levels"] for each in card.bias_components if each["name"] in BIASES}
    if card.bias["name"] == DayToNight.name and named in (None, DayToNight.name):
        named, levels = DayToNight.name, levels or card.bias["levels"]
    elif not dataset.is_degraded:
        if named is None and card.bias_components and not known:
            raise DcamError(
                f"{folder}: was trained on real pairs or a function of its owner's ({card.bias['name']}); "
                f"give pairs (--degraded), or a --bias from {some(BIASES)}"
            )
        named = (list(known) or None) if named is None else named
        if levels is None or isinstance(levels, Mapping):
            names = [each.name for each in bias_for(dataset, named, None).components]
            levels = {name: known[name] for name in names if name in known} | dict(levels or {})
    bias = bias_for(dataset, named, levels)
    return Camera(bias.levels, card.bias.get("measured", ())) if isinstance(bias, Camera) else bias


def _plan(
    model: ModelSpec, dataset: Dataset, bias: Bias, split: str | None, is_new: bool, flags: dict[str, Any]
) -> EvaluationPlan:
    notes = []
    # A random split of photos that the model was not trained on would only throw most of them away.
    if split is None and is_new and dataset.manifest["split_seed"] is not None:
        split = "all"
        notes.append(
            "These photos have no split, so all are tested. Any seen in training flatter the scores."
        )
    split = split or "test"
    check_choice("split", split, ["test"] if dataset.bundle else [*dataset.counts, "all"])
    settings, _ = preset_settings("paper", "paper", {"batch_size": 32, **flags})
    splits = list(dataset.counts) if split == "all" else [split]
    return EvaluationPlan(
        command="evaluate",
        title=f"{readable(model.variant or REGULAR)}, on {dataset.name}",
        dataset=dataset,
        splits={"test": choose(dataset, splits, model, settings.test_photos)},
        model=model,
        bias=bias,
        teacher=teacher_for(dataset, is_trained=True),
        variants=(),
        preset="none",
        settings=settings,
        flags=tuple(flags),
        notes=tuple(notes),
    )
