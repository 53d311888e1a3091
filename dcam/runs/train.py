"""`dcam train` and `dcam.debias`: one variant is trained, saved and tested."""

from pathlib import Path

from dcam.evaluation import REGULAR
from dcam.features.live import LiveFeatures, View
from dcam.io import cluster
from dcam.models.familiarity import early_statistics
from dcam.models.predictions import Predictions
from dcam.report.real_frames import RealFrames
from dcam.runs import costs
from dcam.runs.camera_profile import as_taken
from dcam.runs.camera_training import has_last_stage, stand_in_targets, train_on_frames
from dcam.runs.jobs import save_model, teach, train_job, trainers_for
from dcam.runs.lifecycle import Summary, concluded, started
from dcam.runs.plan import TrainingPlan
from dcam.runs.teacher_labels import with_labels
from dcam.training.loop import Trainer
from dcam.training.trust_fit import fit_trust

# The clean photos and the strongest level decide whether to ship. The other tests need only show a collapse.
_SAMPLE = 100


def run_training(plan: TrainingPlan, out: Path, report: bool = True) -> Summary | None:
    with started(plan, out) as folder:
        plan = with_labels(plan, folder)
        (job,), seed = plan.jobs, plan.settings.seed
        paper, trainer = trainers_for(plan, folder.timing)
        costs.announce_time(plan, paper.features, out)

        # The saved model holds its teacher as other weights of the same network, so that network tests it.
        targets, evaluator = teach(plan, folder, seed, paper, tester=trainer, sample=_SAMPLE)
        teacher = trainer.network.get_weights()
        if plan.teacher.is_a_model:
            evaluator.test_saved(trainer.predict, REGULAR)
            evaluator.test_restored(trainer.predict)

        frames = [as_taken(plan.camera)] if plan.camera else []
        before = [_answers(trainer, view) for view in frames]
        stand_ins = stand_in_targets(plan, folder)
        statistics = early_statistics(plan.model.network)

        trainer.network.set_weights(train_job(plan, folder, seed, trainer, job, targets)[job.variant.name])
        if has_last_stage(plan):
            train_on_frames(plan, folder, trainer, stand_ins, targets)
        weights = trainer.network.get_weights(job.variant.predicts_level)
        if not cluster.exists(out / "model"):
            with folder.timing("trust"):
                trust = fit_trust(trainer, statistics, targets["validation"], frames, seed)
            trial = evaluator.trials[0]
            save_model(out / "model", plan, folder, trial, job, job.variant, trainer.network, teacher, trust)

        shown = [
            RealFrames(view.photos, x, _answers(trainer, view))
            for view, x in zip(frames, before, strict=True)
        ]
        evaluator.test(trainer.predict, job.variant.name, weights)
        evaluator.test_saved(trainer.predict, job.variant.name)
        return concluded(plan, folder, [evaluator.trials], report=report, frames=next(iter(shown), None))


def _answers(trainer: Trainer, view: View) -> Predictions:
    return trainer.predict(LiveFeatures(view, trainer.features.trunk), False, "The camera's photos")
