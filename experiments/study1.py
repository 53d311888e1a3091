"""Study 1: does Debiased-CAM keep a classifier's heatmaps right on blurred photos of objects?

    dcam study1 [--data=DIR] [--backbone=NAME] [--preset=smoke|quick|paper] [--seeds=N] [--out=DIR]

Trains the regular model, the paper's six variants and ours, tests them at five levels of blur, and writes
report.html. `quick` takes minutes on a laptop; `paper` wants a GPU. Run it again to resume.
"""

import functools

from .study import claims
from .study.claims import Claim
from .study.declaration import Study
from .study.script import study_script

STUDY = Study(
    name="study1",
    title="Study 1: blur on objects",
    data="imagenette",
    task="single_label",
    bias="blur",
    levels=(0, 8, 16, 24, 32),
    quick={"single_levels": 1},
    quick_on_scenes={"inception_v3": {"train_photos": 240, "test_photos": 120}},
    claims=(
        Claim("Blur lowers the regular model's PR AUC.", claims.falls_with_level("pr_auc")),
        Claim("Blur lowers the regular model's PCC.", claims.falls_with_level("pcc")),
        Claim(
            "In PCC, single-bias models rank multi-task, single-task, fine-tuned, regular.",
            claims.ranking("pcc", "debiased_sb_mt", "debiased_sb_st", "finetuned_sb_st", "regular"),
        ),
        Claim(
            "Multi-bias models rank the same way.",
            claims.ranking("pcc", "debiased_mb_mt", "debiased_mb_st", "finetuned_mb_st", "regular"),
        ),
        Claim(
            "A model for one level is at least as faithful as one for all levels.",
            claims.ranking("pcc", "debiased_sb_mt", "debiased_mb_mt"),
        ),
        Claim(
            "Over the regular model, debiasing gains up to 6.03× what fine-tuning gains in PCC.",
            claims.gain_ratio("pcc", "debiased_sb_mt", "finetuned_sb_st", 6.03),
        ),
        Claim(
            "In PR AUC it gains up to 2.33× as much.",
            claims.gain_ratio("pr_auc", "debiased_sb_mt", "finetuned_sb_st", 2.33),
        ),
        Claim("A multi-bias model can tell the level of blur.", claims.predicts_level("debiased_mb_mt")),
        claims.BEATS_CONSTANT,
    ),
)
main = functools.partial(study_script, STUDY, __doc__)

if __name__ == "__main__":
    main()
