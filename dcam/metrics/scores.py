"""The metrics. Those that take `draws` give one value for each of its rows.

`draws` is (resamples, N): how often each photo is counted. A row of ones gives the plain value.
"""

import cv2
import numpy as np
import scipy.sparse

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


def mean_of_classes(values: np.ndarray, labels: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The mean in which each class that is drawn counts alike, as in balanced accuracy."""
    members = scipy.sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    return np.nanmean(_ratio((draws * values) @ members, draws @ members), axis=1)


class PrAuc:
    """Average precision, weighted by each class's support, as scikit-learn defines it. Call it with `draws`.

    The ranking is the same in every resample, so it is done once. A positive's precision needs only how many
    photos, and how many positives, are drawn from those that score at least as high.
    """

    def __init__(self, probabilities: np.ndarray, truth: np.ndarray) -> None:
        self._support = truth.sum(axis=1).astype(np.float64)
        self._classes = []
        for scores, positive in zip(probabilities.T, truth.T, strict=True):
            if positive.any():
                ahead = np.flatnonzero(scores >= scores[positive].min())
                ahead = ahead[np.argsort(-scores[ahead], kind="stable")]
                hits = ahead[positive[ahead]]
                # Tied photos share a threshold, so each positive takes the precision at the end of its tie.
                ends = (np.searchsorted(-scores[each], -scores[hits], side="right") for each in (ahead, hits))
                self._classes.append((ahead.astype(np.int32), hits, *ends))

    def __call__(self, draws: np.ndarray) -> np.ndarray:
        by_photo, area = np.ascontiguousarray(draws.T), np.zeros(len(draws))
        for ahead, hits, ends, hit_ends in self._classes:
            counts = by_photo[hits]
            stretches = np.split(by_photo[ahead], ends[:-1])
            retrieved = np.cumsum([_column_sums(part) for part in stretches], axis=0)
            found = counts.cumsum(axis=0)[hit_ends - 1]
            area += (counts * (found / np.maximum(retrieved, 1))).sum(axis=0)
        return _ratio(area, draws @ self._support)


def _column_sums(counts: np.ndarray) -> np.ndarray:
    """OpenCV adds up bytes several times as fast as NumPy does."""
    if counts.dtype == np.uint8 and len(counts):
        return cv2.reduce(counts, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
    return counts.sum(axis=0, dtype=np.int32)


def pr_auc(probabilities: np.ndarray, truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return PrAuc(probabilities, truth)(draws)


def r_squared(predicted: np.ndarray, levels: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """R² of (N, levels) predictions for photos that were each shown at every one of `levels`."""
    return 1 - mean(np.square(predicted - levels).mean(axis=1), draws) / levels.var()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
