"""Carries out a study. For each seed: the teacher, then each job's training, saving and testing."""

from dcam.evaluation.evaluator import Trial
from dcam.io import cluster
from dcam.runs import costs
from dcam.runs.folder import RunFolder
from dcam.runs.jobs import save_model, teach, train_job, trainers_for
from dcam.runs.lifecycle import Summary, concluded, started
from dcam.training.loop import Trainer
from dcam.training.variants import TEACHER, Job

from .plan import StudyPlan
from .road import road_test


def run_study(plan: StudyPlan) -> Summary | None:
    with started(plan, plan.folder) as folder:
        by_seed = _run_seeds(plan, folder)
        has_road = plan.road_photos and cluster.is_chief()
        road = road_test(plan, folder, by_seed[0][0]) if has_road else None
        others = (run_study(make()) for make in plan.compared)
        return concluded(
            plan,
            folder,
            by_seed,
            claims=lambda results: [(claim.text, *claim.judge(results)) for claim in plan.claims],
            compared=[other.by_bias[0] for other in others if other],
            road=road,
        )


def _run_seeds(plan: StudyPlan, folder: RunFolder) -> list[list[Trial]]:
    """The trainers end with this function, so that memory is free for the next backbone."""
    trainers, by_seed = trainers_for(plan, folder.timing), []
    costs.announce_time(plan, trainers[0].features, folder.path)
    initial = {trainer: trainer.network.get_weights() for trainer in trainers}
    for seed in plan.seeds:
        for trainer, weights in initial.items():
            trainer.network.set_weights(weights)
        by_seed.append(_run_seed(plan, folder, seed, *trainers))
    return by_seed


def _run_seed(plan: StudyPlan, folder: RunFolder, seed: int, paper: Trainer, deep: Trainer) -> list[Trial]:
    targets, evaluator = teach(plan, folder, seed, paper, tester=paper)
    starts, trial = {trainer: trainer.network.get_weights() for trainer in (paper, deep)}, evaluator.trials[0]
    target = plan.model_path(seed, TEACHER.name)
    save_model(target, plan, folder, trial, Job((TEACHER,), 0.0), TEACHER, paper.network, starts[paper])
    for job in plan.jobs:
        trainer = deep if job.variant.is_deep else paper
        trainer.network.set_weights(starts[trainer])
        kept = train_job(plan, folder, seed, trainer, job, targets)
        for variant in job.variants:
            trainer.network.set_weights(kept[variant.name])
            target = plan.model_path(seed, job.model_name(variant))
            save_model(target, plan, folder, trial, job, variant, trainer.network, starts[trainer])
            evaluator.test(trainer.predict, variant.name, kept[variant.name], job.level)
    return evaluator.trials
