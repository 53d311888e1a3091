"""Study 4: orange and blue colour casts on a wearable camera's photos of activities.

    dcam study4 [--data=DIR] [--split=random|day] [--backbone=NAME] [--preset=smoke|quick|paper] [--out=DIR]

--data takes NTCIR-12 as it is distributed, or any folder of class folders. Without it, the study runs on
built-in scenes.
"""

import functools

from .study import claims
from .study.claims import Claim
from .study.declaration import Study
from .study.script import study_script

STUDY = Study(
    name="study4",
    title="Study 4: colour temperature on activities",
    data="ntcir12",
    scenes="scenes-imbalanced",
    task="single_label",
    bias="colour_temperature",
    levels=(-3600, -1800, 0, 1800, 3600),
    quick={"level_from_photo": True},
    claims=(
        Claim("Orange lowers the regular model's PCC more than blue.", claims.lowest_level_hurts_more("pcc")),
        Claim("So too its PR AUC.", claims.lowest_level_hurts_more("pr_auc")),
        Claim("Fine-tuning lowers PCC.", claims.ranking("pcc", "regular", "finetuned_sb_st")),
        *claims.BEATS_FINE_TUNING,
        Claim(
            "The level is harder to predict for blue.",
            claims.side_is_harder("debiased_mb_mt", "blue", "orange"),
        ),
        claims.BEATS_CONSTANT,
    ),
)
main = functools.partial(study_script, STUDY, __doc__)

if __name__ == "__main__":
    main()
