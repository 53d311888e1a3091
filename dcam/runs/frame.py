"""How every run begins and ends: it opens its folder, and it writes its tables and report.

In between, each finished step leaves a file. A run resumes by skipping the steps whose files exist.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from dcam import cluster
from dcam.devices import announce_device
from dcam.evaluation.claims import Claim
from dcam.evaluation.evaluator import Trial
from dcam.evaluation.results import Results, write_tables
from dcam.metrics.intervals import FEWEST_GROUPS
from dcam.models.network import Weights
from dcam.progress import log
from dcam.report.page import write_report
from dcam.report.road_section import StudyTest
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.plan import Plan
from dcam.runs.run_folder import RunFolder, open_run
from dcam.runs.targets import require_same_teacher
from dcam.storage import digest, is_draft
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
    facts = (model.backbone, model.weights_text, plan.preset, plan.recipe_name)
    log.info("Model     %s (weights: %s), preset %s, recipe %s", *facts)
    announce_device(plan.settings.precision)


@contextlib.contextmanager
def started(plan: Plan, out: Path, tested: Weights | None = None) -> Iterator[RunFolder]:
    """Opens a new run, or the same one again. `tested` are any weights beside those in the network."""
    model, network = plan.model, plan.model.network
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
        "notes": list(plan.notes),
        "skipped_photos": plan.dataset.manifest["skipped"],
    }
    if EarlierRun.at(out).record.get("version") == 1:
        require_same_teacher(plan, out)
    with open_run(out, settings, description, network.probe(), plan.flags) as folder:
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
    claims: Sequence[Claim] = (),
    compared: Sequence[Results] = (),
    road: StudyTest | None = None,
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
            write_report(folder.path, plan.title, folder.record, by_bias, known_biases, claims, road)
    return Summary(folder.path, by_bias, folder.record["notes"], road)
