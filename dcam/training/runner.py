"""Carries out a plan: the teacher, each variant, the evaluation and the report.

Every finished step leaves a file, and a step whose file exists is passed over. That is all of resuming.
"""

from pathlib import Path

from dcam import cluster
from dcam.devices import announce_device
from dcam.evaluation.results import Results, write_tables
from dcam.progress import log
from dcam.report.page import write_report
from dcam.storage import digest
from dcam.training import costs
from dcam.training.earlier_run import EarlierRun
from dcam.training.plan import Plan
from dcam.training.run_folder import open_run
from dcam.training.seed_runner import SeedRunner
from dcam.training.teacher import require_same_teacher


def run(plan: Plan, out: Path, report: bool = True) -> list[Results]:
    """Returns the results under each of the plan's biases. Only the chief gets any."""
    subject, network = plan.subject, plan.subject.network
    arrays = [
        *network.trunk.get_weights(),
        *network.get_weights(),
        *(a for w in plan.trained.values() for a in w),
    ]
    settings = {
        **plan.identity(),
        "weights_fingerprint": digest(*arrays),
        "trained_layers": len(network.tail.operations) - 1,
    }
    del arrays
    description = {
        "data": plan.dataset.name,
        "weights": subject.weights,
        "weights_source": subject.weights_source,
        "preset": plan.preset,
        "teacher": plan.teacher.value,
        "notes": plan.notes,
        "skipped_photos": plan.dataset.manifest["skipped"],
    }
    if EarlierRun.at(out).record.get("version") == 1:
        require_same_teacher(plan, out)
    with open_run(out, settings, description, network.probe()) as folder:
        announce(plan)
        log.info("Folder    %s%s", out, " (carrying on)" if (out / "work").exists() else "")
        runner = SeedRunner(plan, folder)
        if not cluster.exists(out / "results.csv"):
            costs.check_cache(plan, runner.benches["paper"])
        by_bias = list(zip(*(runner.run_seed(seed) for seed in settings["seeds"]), strict=True))
        del runner
        others = (make() for make in plan.compared)
        compared = [
            each for other in others for each in run(other, out / "backbones" / other.subject.backbone)
        ]
        if not cluster.is_chief():
            return []
        with folder.timing("report"):
            results = [Results(plan, *pair) for pair in zip(plan.bias.components, by_bias, strict=True)]
            results[0].compared = compared
            write_tables(out, [*results, *compared])
            if report:
                write_report(out, plan, results, folder.record)
    return results


def announce(plan: Plan) -> None:
    subject, total = plan.subject, sum(plan.dataset.counts.values())
    counts = ", ".join(f"{len(photos):,} {name}" for name, photos in plan.parts.items())
    log.info("Data      %s: %s; %s, of %s photos", plan.dataset.name, subject.outputs, counts, f"{total:,}")
    log.info(
        "Model     %s (weights: %s), preset %s, recipe %s",
        subject.backbone,
        subject.weights_text,
        plan.preset,
        plan.recipe,
    )
    announce_device()
