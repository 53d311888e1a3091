"""How every run begins and ends: it opens its folder, and it writes its tables and report.

In between, each finished step leaves a file. A run resumes by skipping the steps whose files exist.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dcam.evaluation.evaluator import Trial
from dcam.evaluation.predictor import Predictor
from dcam.evaluation.results import Results, write_tables
from dcam.features.sources import FeatureSources
from dcam.feeding.search import described
from dcam.io import cluster
from dcam.io.devices import announce_device, true_float32
from dcam.io.digest import digest
from dcam.io.progress import log
from dcam.io.storage import is_draft
from dcam.metrics.intervals import FEWEST_GROUPS
from dcam.models.network import Weights
from dcam.report.page import write_report
from dcam.report.real_frames import RealFrames
from dcam.report.road_section import StudyTest
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.folder import RunFolder, open_run
from dcam.runs.migrations import require_same_teacher
from dcam.runs.plan import Plan
from dcam.training.variants import VARIANTS


@dataclasses.dataclass(frozen=True)
class Summary:
    """What a finished run found, for the terminal."""

    folder: Path
    by_bias: Sequence[Results]
    notes: Sequence[str]
    road: StudyTest | None


def announce(plan: Plan) -> None:
    model, total = plan.model, sum(plan.dataset.counts.values())
    counts = ", ".join(f"{len(photos):,} {name}" for name, photos in plan.splits.items())
    outputs = f"{len(model.classes):,} {model.task.outputs}"
    log.info("Data      %s: %s; %s, of %s photos", plan.dataset.name, outputs, counts, f"{total:,}")
    log.info("Model     %s (weights: %s)%s", model.backbone, model.weights_text, plan.training_text)
    announce_device(plan.settings.precision)


@contextlib.contextmanager
def started(plan: Plan, out: Path, tested: Weights | None = None) -> Iterator[RunFolder]:
    """Opens a new run, or the same one again. `tested` are any weights beside those in the network."""
    model, network, earlier = plan.model, plan.model.network, EarlierRun.at(out)
    settings = {
        **plan.identity(),
        "weights_fingerprint": digest(*network.trunk.get_weights(), *network.get_weights(), *(tested or ())),
        "trained_layers": len(network.tail.operations) - 1,
    }
    description = {
        "data": plan.dataset.name,
        "weights": model.weights_name,
        "weights_source": model.weights_source,
        "preset": plan.preset,
        "teacher": plan.teacher.description,
        "feeding_evidence": described(model.feeding, model.evidence)
        if model.evidence
        else earlier.record.get("feeding_evidence", []),
        "notes": [*plan.notes, *plan.dataset.remarks],
        "skipped_photos": plan.dataset.manifest["skipped"],
    }

    def answers(positions: np.ndarray) -> np.ndarray:
        features = FeatureSources(network.trunk, plan.splits, plan.bias, plan.settings)
        return Predictor(network, features)(
            features.unfilled("test", 0.0), False, "Checking", positions
        ).probabilities

    # Rounding can change a beam search's caption, so only classifiers are compared.
    if model.is_trained and model.task.classifies and not plan.dataset.bundle:
        require_same_teacher(earlier.record, out, len(plan.splits["test"]), answers)
    with (
        open_run(out, settings, description, network.probe(), plan.flags) as folder,
        true_float32(plan.may_have_meter),
    ):
        announce(plan)
        if not is_draft(out.parent):
            log.info("Folder    %s%s", out, " (carrying on)" if (out / "work").exists() else "")
        yield folder


def concluded(
    plan: Plan,
    folder: RunFolder,
    by_seed: Sequence[Sequence[Trial]],
    *,
    report: bool = True,
    known_biases: Sequence[str] = (),
    claims: Callable[[Results], Sequence[tuple[str, str, str]]] = lambda _: (),
    compared: Sequence[Results] = (),
    road: StudyTest | None = None,
    frames: RealFrames | None = None,
) -> Summary | None:
    """Scores each seed's trials, one for each bias. Only the chief worker gets a summary."""
    if not cluster.is_chief():
        return None
    model, baselines = plan.model, {name: variant.baselines for name, variant in VARIANTS.items()}
    facts = (model.backbone, model.task, model.classes, model.network.cam_box)
    groups = plan.splits["test"].groups
    if groups is not None and (count := len(set(groups))) < FEWEST_GROUPS:
        folder.record["notes"].append(
            f"The test photos are of only {count} group{'s' * (count > 1)}, so the intervals are too narrow."
        )
    with folder.timing("report"):
        by_bias = [
            Results(*facts, plan.splits, baselines, bias, trials, compared)
            for bias, *trials in zip(plan.bias.components, *by_seed, strict=True)
        ]
        write_tables(folder.path, [*by_bias, *compared])
        if report:
            write_report(
                folder.path,
                plan.title,
                folder.record,
                by_bias,
                known_biases,
                claims(by_bias[0]),
                road,
                frames,
            )
    return Summary(folder.path, by_bias, folder.record["notes"], road)
