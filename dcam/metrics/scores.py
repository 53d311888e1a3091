"""The metrics. Those that take `draws` give one value for each of its rows.

`draws` is (resamples, N): how often each photo is counted. A row of ones gives the plain value.
"""

import numpy as np

# What is left of a map below this length is rounding error, and has no direction to correlate.
_FLAT = 1e-6


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.divide(vectors, length, out=np.zeros_like(vectors), where=length > _FLAT)


def _centred(maps: np.ndarray) -> np.ndarray:
    cells = maps.reshape(*maps.shape[:-2], -1).astype(np.float64)
    return cells - cells.mean(axis=-1, keepdims=True)


def pcc(maps: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The Pearson correlation over the last two axes. A constant map scores 0."""
    return (_unit(_centred(maps)) * _unit(_centred(references))).sum(axis=-1)


def partial_pcc(maps: np.ndarray, references: np.ndarray, mean_cam: np.ndarray) -> np.ndarray:
    """The correlation left after regressing `mean_cam`, with an intercept, out of both maps."""
    prior = _unit(_centred(mean_cam))
    first, second = (
        cells - (cells @ prior)[..., None] * prior for cells in map(_centred, (maps, references))
    )
    return (_unit(first) * _unit(second)).sum(axis=-1)


def over_labels(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each photo's mean over the labels that it has; NaN if it has none."""
    return _ratio(np.where(labels >= 0, values, 0).sum(axis=1), (labels >= 0).sum(axis=1))


def mean(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Leaves out photos whose value is NaN."""
    return _ratio(draws @ np.nan_to_num(values.astype(np.float64)), draws @ (1.0 - np.isnan(values)))


def pr_auc(probabilities: np.ndarray, truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Average precision, weighted by each class's support, as scikit-learn defines it."""
    area = np.zeros(len(draws))
    for scores, positive in zip(probabilities.T, truth.T, strict=True):
        order = np.argsort(-scores, kind="stable")
        ranked, hits = -scores[order], positive[order]
        # Tied photos share a threshold, so each positive takes the precision at the end of its tie.
        ends = np.searchsorted(ranked, ranked[hits], side="right") - 1
        counts = draws[:, order]
        retrieved = counts.cumsum(axis=1)[:, ends]
        found = counts[:, hits].cumsum(axis=1)[:, hits.cumsum()[ends] - 1]
        area += (counts[:, hits] * (found / np.maximum(retrieved, 1))).sum(axis=1)
    return _ratio(area, draws @ truth.sum(axis=1).astype(np.float64))


def r_squared(predicted: np.ndarray, levels: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """R² of (N, levels) predictions for photos that were each shown at every one of `levels`."""
    return 1 - mean(np.square(predicted - levels).mean(axis=1), draws) / levels.var()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
