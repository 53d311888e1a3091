"""`dcam evaluate`: a finished model is tested under a bias, beside its teacher."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from dcam.biases import BIASES, Bias, Levels, Named
from dcam.biases.camera import Camera
from dcam.biases.day_to_night import DayToNight
from dcam.data import splitting
from dcam.data.dataset import Dataset, Photos
from dcam.data.sources import MOST_TO_FIND_FEEDING
from dcam.errors import DcamError, check_choice, some
from dcam.evaluation import REGULAR
from dcam.evaluation.evaluator import Evaluator
from dcam.evaluation.predictor import Predictor
from dcam.features.sources import FeatureSources
from dcam.models.model_folder import Card
from dcam.models.network import Weights
from dcam.runs import costs
from dcam.runs.bias_choice import bias_for
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.lifecycle import Summary, concluded, started
from dcam.runs.model_choice import ModelChoice
from dcam.runs.model_spec import ModelSpec, StoredModel
from dcam.runs.plan import Plan
from dcam.runs.splits import for_model
from dcam.runs.targets import mean_cam_of, saved_targets, warn_if_guessing
from dcam.runs.teacher_labels import with_labels
from dcam.settings import Settings, TeacherSettings
from dcam.training.teachers import Teacher, teacher_for

Flags = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationPlan(Plan):
    """The model's network holds the teacher. There is at most one variant."""

    variant_weights: Weights | None = None
    trust: keras.Model | None = None
    mean_cam: np.ndarray | None = None
    """The mean map of the model's training photos, if it is known."""
    offered: Photos
    """The photos that were named for the test, with any that were left out of it."""
    photo_notes: tuple[str, ...]
    """The notes that say why."""
    known_biases: tuple[str, ...] = ()
    """The biases that the model was trained for, which need not be the ones tested."""


def plan_for_folder(
    stored: StoredModel, dataset: Dataset, bias: Named | None, levels: Levels, split: str | None, flags: Flags
) -> EvaluationPlan:
    """Tests a model that dcam trained."""
    folder, model, card, teacher_weights = stored
    if (dataset.task, card.task) == ("multi_label", "single_label"):
        raise DcamError(f"{folder}: picks one class, but {dataset.name} has photos with several labels")
    weights = model.network.get_weights(with_level=True)
    model.network.set_weights(teacher_weights or weights)
    is_new = dataset.fingerprint != card.provenance["settings"]["data_fingerprint"]
    bias_tested = _own_bias(folder, card, dataset, bias, levels)
    tested = _test_photos(dataset, split, is_new)
    if card.trained_on is not None:
        tested = _unseen(tested, set(card.trained_on), dataset.name, keeps=split not in (None, "test"))
    elif tested.notes and dataset.name == card.provenance.get("data"):
        raise DcamError(
            f"{dataset.name}: has changed since {folder} was trained on it, and that model does not list its "
            "training photos; give other photos, or --split=all to test these regardless"
        )
    plan = _plan(model, dataset, bias_tested, tested, flags)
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
        trust=card.trust,
        mean_cam=np.array(card.mean_cam, np.float32) if card.mean_cam else None,
        known_biases=tuple(each["name"] for each in card.bias_components),
    )


def plan_for_classifier(
    choice: ModelChoice,
    dataset: Dataset,
    bias: Named | None,
    levels: Levels,
    split: str | None,
    flags: Flags,
    earlier: EarlierRun,
) -> EvaluationPlan:
    """Tests a plain Keras classifier against its own maps of the clean photos."""
    tested, known = _test_photos(dataset, split, is_new=True), None
    is_searched = choice.needs_labels(dataset) and (
        not earlier.record or earlier.record.get("feeding_evidence")
    )
    if next(iter(dataset.counts)) in tested.splits and is_searched:
        tested, known = _set_aside(tested)
    model = earlier.choice(choice).spec(dataset, TeacherSettings(), known)
    plan = _plan(model, dataset, bias_for(dataset, bias, levels), tested, flags)
    note = "The constant map is the mean of the test photos' own maps, which flatters it a little."
    return dataclasses.replace(plan, notes=(*plan.notes, note))


def run_evaluation(plan: EvaluationPlan, out: Path) -> Summary | None:
    with started(plan, out, plan.variant_weights) as folder:
        plan = with_labels(plan, folder)
        network, photos, seed = plan.model.network, plan.splits["test"], plan.settings.seed
        features = FeatureSources(network.trunk, plan.splits, plan.bias, plan.settings, folder.timing)
        costs.check_cache(plan, features, out)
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


class _Tested(NamedTuple):
    splits: list[str]
    photos: Photos
    notes: list[str]


def _set_aside(tested: _Tested) -> tuple[_Tested, Photos]:
    """The rest, and a sample on which to find the model's feeding."""
    count = len(tested.photos)
    rest, aside = splitting.split_off(tested.photos, min(1 / 3, MOST_TO_FIND_FEEDING / count))
    note = f"{len(aside):,} of {count:,} photos were set aside, untested, to find how the model is fed."
    return _Tested(tested.splits, rest, [*tested.notes, note] if len(aside) else tested.notes), aside


def _unseen(tested: _Tested, trained_on: set[str], name: str, keeps: bool) -> _Tested:
    """Without the model's training photos and the others of their groups, unless the user asked for those."""
    photos, units = tested.photos, splitting.linked(tested.photos.group_names, tested.photos.digests)
    is_seen = np.isin(units, units[[each in trained_on for each in photos.digests]])
    if not is_seen.any():
        return tested
    seen = f"{is_seen.sum():,} of these {len(photos):,} photos were used in training"
    seen += "" if photos.groups is None else ", or share a group with one that was"
    if keeps:
        return tested._replace(notes=[f"{seen}, which flatters the scores."])
    if is_seen.all():
        raise DcamError(f"{name}: {seen}; give other photos, or --split=all to test these regardless")
    return _Tested(tested.splits, photos.take(np.flatnonzero(~is_seen)), [f"{seen}, and so are left out."])


def _test_photos(dataset: Dataset, split: str | None, is_new: bool) -> _Tested:
    notes = []
    # A random split of photos that the model was not trained on would only throw most of them away.
    if split is None and is_new and dataset.manifest["split_seed"] is not None:
        split = "all"
        notes.append(
            "These photos have no split, so none is held out. Any seen in training flatter the scores."
        )
    split = split or "test"
    check_choice("split", split, ["test"] if dataset.bundle else [*dataset.counts, "all"])
    splits = list(dataset.counts) if split == "all" else [split]
    return _Tested(splits, dataset.split(*splits), notes)


def _plan(model: ModelSpec, dataset: Dataset, bias: Bias, tested: _Tested, flags: Flags) -> EvaluationPlan:
    settings = Settings(**{"batch_size": 32, **flags})
    trained = "" if model.variant in (None, REGULAR) else " after training"
    return EvaluationPlan(
        command="evaluate",
        title=f"{model.backbone}{trained}, tested on “{dataset.name}”",
        dataset=dataset,
        splits={"test": for_model(splitting.sampled(tested.photos, settings.test_photos), dataset, model)},
        offered=for_model(dataset.split(*tested.splits), dataset, model),
        model=model,
        bias=bias,
        teacher=teacher_for(dataset, is_trained=True),
        variants=(),
        preset="none",
        settings=settings,
        flags=tuple(flags),
        notes=tuple(tested.notes),
        photo_notes=tuple(tested.notes),
    )
