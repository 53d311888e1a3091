"""Study 3: blur on a Show-and-Tell captioner, whose map explains a whole caption.

    dcam study3 [--data=DIR] [--backbone=NAME] [--preset=smoke|quick|paper] [--out=DIR]

--data takes COCO as it is distributed. Without it, the study runs on the built-in scenes' captions.
"""

import functools

from .study import claims
from .study.claims import Claim
from .study.declaration import Study
from .study.script import study_script

STUDY = Study(
    name="study3",
    title="Study 3: blur on captions",
    data="coco",
    scenes="scenes-captions",
    task="caption",
    bias="blur",
    levels=(0, 1, 8, 16, 24, 32),
    # The label loss is a sum over words, so the map needs more weight than beside a class.
    quick={"epochs": 3, "cam_weight": 150.0},
    claims=(
        Claim("Blur lowers the regular model's BLEU-4.", claims.falls_with_level("bleu4")),
        Claim("PCC is low even at σ = 1 (we read that as under 0.5).", claims.low_at_weakest(0.5)),
        Claim("Debiasing raises PCC by up to 224 %.", claims.gain_over_regular("debiased_sb_mt", 2.24)),
        *claims.BEATS_FINE_TUNING,
        claims.BEATS_CONSTANT,
    ),
)
main = functools.partial(study_script, STUDY, __doc__)

if __name__ == "__main__":
    main()
