"""Scores of maps and predictions, and their bootstrap intervals."""

from dcam.metrics.scores import mean, over_labels, partial_pcc, pcc, pr_auc, r_squared

__all__ = ["mean", "over_labels", "partial_pcc", "pcc", "pr_auc", "r_squared"]
