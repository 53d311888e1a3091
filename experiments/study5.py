"""Study 5: nightfall on scene attributes, of which a photo may have several.

    dcam study5 [--data=DIR] [--backbone=NAME] [--preset=smoke|quick|paper] [--out=DIR]

--data takes TransAttr as it is distributed, or a multi-label CSV whose degraded column names night frames.
Without it, the study runs on the built-in scenes' attributes and night frames.
"""

import functools

from .study import claims
from .study.claims import Claim
from .study.declaration import Study
from .study.script import study_script

STUDY = Study(
    name="study5",
    title="Study 5: day to night on scene attributes",
    data="transattr",
    scenes="scenes-attributes",
    task="multi_label",
    bias="day_to_night",
    levels=(0, 0.25, 0.5, 0.75, 1),
    claims=(
        Claim("Night lowers the regular model's PR AUC.", claims.falls_with_level("pr_auc")),
        Claim("Night lowers the regular model's PCC.", claims.falls_with_level("pcc")),
        *claims.BEATS_FINE_TUNING,
        Claim("A multi-bias model can tell the share of night.", claims.predicts_level("debiased_mb_mt")),
        claims.BEATS_CONSTANT,
    ),
)
main = functools.partial(study_script, STUDY, __doc__)

if __name__ == "__main__":
    main()
