"""How variants and metrics look, everywhere."""

import contextlib
from collections.abc import Iterator

import matplotlib

from dcam.report import fonts

METRIC_NAMES = {
    "pr_auc": "PR AUC",
    "bleu4": "BLEU-4",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "agreement": "Agreement",
    "value_error": "Error of the value",
    "pcc": "PCC",
    "partial_pcc": "Partial PCC",
    "pointing": "Peak on the object",
    "box_share": "Share on the object",
}
CHECK_NAMES = {
    "pcc_jpeg": "PCC after JPEG",
    "pcc_noise_jpeg": "After noise and JPEG",
    "pcc_predicted": "PCC, predicted class",
    "pcc_wrong": "PCC, wrong class",
    "pcc_random_head": "Head scrambled",
    "pcc_random_tail": "Head and later layers scrambled",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. Multi-bias variants are dashed.
LINES = {
    "regular": ("#D55E00", "-", "o"),
    "finetuned_sb_st": ("#E69F00", "-", "s"),
    "finetuned_mb_st": ("#E69F00", "--", "D"),
    "debiased_sb_st": ("#009E73", "-", "x"),
    "debiased_mb_st": ("#009E73", "--", "+"),
    "debiased_sb_mt": ("#0072B2", "-", "^"),
    "debiased_mb_mt": ("#0072B2", "--", "v"),
    "finetuned_sb_deep": ("#56B4E9", "-", "p"),
    "finetuned_mb_deep": ("#56B4E9", "--", "h"),
    "debiased_sb_deep": ("#CC79A7", "-", "P"),
    "debiased_mb_deep": ("#CC79A7", "--", "X"),
    "restored": ("#000000", "-.", "*"),
    "mean_cam": ("#555555", ":", ""),
}
_PAPER = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,  # A class name may hold dollar signs.
}


@contextlib.contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.rc_context({**_PAPER, "font.family": fonts.families()}):  # type: ignore[dict-item]
        yield
