"""`dcam check`: what is wrong with a camera's photos, how badly, and what that costs a model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from dcam.biases.camera import Camera
from dcam.report.camera import CameraFindings
from dcam.runs.camera_survey import faulty_sample, survey
from dcam.runs.evaluate import EvaluationPlan, run_evaluation
from dcam.storage import new_folder


def run_check(plan: EvaluationPlan, files: Sequence[Path], out: Path, strict: bool) -> CameraFindings:
    """The cost is that of the same faults on the plan's clean photos, whose true maps are known."""
    with new_folder(out) as draft:
        faults = survey(files, plan.dataset, max(plan.model.network.image_size), strict)
        results, notes = None, list[str]()
        if measured := faulty_sample(list(faults.values())):
            matched = dataclasses.replace(plan, bias=Camera([1.0], measured), known_biases=())
            summary = run_evaluation(matched, draft / "evaluation")
            assert summary, "check runs on one machine"
            results, notes = summary.by_bias[0], list(summary.notes)
        findings = CameraFindings(faults, len(files) - len(faults), plan.splits["test"], results, notes)
        findings.write(draft)
    return findings
