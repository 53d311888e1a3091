"""Scores of maps and predictions, and their bootstrap intervals."""

from dcam.metrics.scores import PrAuc, mean, mean_of_classes, over_labels, partial_pcc, pcc, pr_auc, r_squared

__all__ = ["PrAuc", "mean", "mean_of_classes", "over_labels", "partial_pcc", "pcc", "pr_auc", "r_squared"]
