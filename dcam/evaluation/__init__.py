"""Testing models under a bias, and the tables of results."""

REGULAR = "regular"
"""The results' name for the teacher, which has not been trained on biased photos."""
MEAN_CAM = "mean_cam"
"""Their name for the constant map: the mean Unbiased-CAM, given for every photo."""
RESTORED = "restored"
"""Their name for the teacher on photos that a classical method has repaired first."""
CENTRE = "centre"
"""Their name for what scores by chance on boxes: the photo's centre, and the boxes' share of its area."""

NAMES = {
    REGULAR: "Original model",
    "finetuned_sb_st": "Fine-tuned for one level",
    "finetuned_mb_st": "Fine-tuned",
    "debiased_sb_st": "Paper’s single-task, for one level",
    "debiased_mb_st": "Paper’s single-task",
    "debiased_sb_mt": "Debiased as in the paper, for one level",
    "debiased_mb_mt": "Debiased as in the paper",
    "finetuned_sb_deep": "Fine-tuned by our recipe, for one level",
    "finetuned_mb_deep": "Fine-tuned by our recipe",
    "debiased_sb_deep": "Debiased by our recipe, for one level",
    "debiased_mb_deep": "Debiased by our recipe",
    RESTORED: "Original, photo repaired first",
    MEAN_CAM: "Constant map",
    CENTRE: "The centre, without looking",
}
"""What text and legends call each variant. The CSV files have the keys."""
LEADING = ("debiased_sb_deep", "debiased_mb_deep", "debiased_sb_mt", "debiased_mb_mt")
"""A report is about the first of these that was run."""


def readable(variant: str) -> str:
    return NAMES.get(variant, variant)


class NotRunError(KeyError):
    """A figure that the run does not have. The arguments are its variant and its level."""
