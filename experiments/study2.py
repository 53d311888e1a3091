"""Study 2: blur on a wearable camera's photos of activities, and on four backbones.

    dcam study2 [--data=DIR] [--split=random|day] [--backbone=NAME,NAME] [--preset=NAME] [--out=DIR]

--data takes NTCIR-12 as it is distributed, or any folder of class folders. Without it, the study runs on
built-in scenes with imbalanced classes. The report follows the first backbone and compares all in one figure.
"""

import functools

from .study import claims
from .study.claims import Claim
from .study.declaration import Study
from .study.script import study_script

STUDY = Study(
    name="study2",
    title="Study 2: blur on activities",
    data="ntcir12",
    scenes="scenes-imbalanced",
    task="single_label",
    bias="blur",
    levels=(0, 8, 16, 24, 32),
    backbones=("inception_v3", "vgg16", "resnet50", "xception"),
    claims=(
        Claim("Blur lowers the regular model's PR AUC.", claims.falls_with_level("pr_auc")),
        Claim(
            "Fine-tuning raises PCC by under 44 %.",
            claims.gain_over_regular("finetuned_sb_st", 0.44, at_most=True),
        ),
        Claim("Debiasing raises it by up to 229 %.", claims.gain_over_regular("debiased_sb_mt", 2.29)),
        *claims.BEATS_FINE_TUNING,
        Claim(
            "PCC is lowest with VGG16 and highest with Xception.",
            claims.backbone_order("debiased_sb_mt", "vgg16", "xception"),
        ),
        claims.BEATS_CONSTANT,
    ),
)
main = functools.partial(study_script, STUDY, __doc__)

if __name__ == "__main__":
    main()
