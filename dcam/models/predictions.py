"""A network's outputs for a set of photos."""

import dataclasses
from pathlib import Path

import numpy as np

from dcam.io import cluster
from dcam.io.files import read_arrays


@dataclasses.dataclass(frozen=True)
class Predictions:
    """Each array has a row for each photo."""

    probabilities: np.ndarray
    """Or a regression model's values."""
    cams: np.ndarray
    """(N, most labels on a photo, h, w): a map for each true label."""
    predicted_cams: np.ndarray | None = None
    """(N, 1, h, w): the map of the class that the model itself predicts."""
    wrong_cams: np.ndarray | None = None
    """(N, 1, h, w): the map of each photo's `wrong_classes`."""
    levels: np.ndarray | None = None
    """(N, biases that the model knows)."""
    words: np.ndarray | None = None
    """(N, steps): a captioner's own captions. `probabilities` is then that of each word."""
    untested: np.ndarray | None = None
    """(N,): if only a sample was tested, whether each photo was left out. The rows of those are zeros."""

    @property
    def is_tested(self) -> np.ndarray:
        return np.ones(len(self.cams), bool) if self.untested is None else ~self.untested

    def among(self, count: int, positions: np.ndarray) -> "Predictions":
        """These rows, at those positions among so many photos."""
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        padded = {name: np.zeros((count, *array.shape[1:]), array.dtype) for name, array in arrays.items()}
        for name, array in arrays.items():
            padded[name][positions] = array
        return Predictions(**padded, untested=~np.isin(np.arange(count), positions))

    def write(self, path: Path) -> None:
        cluster.write(path, {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def read(cls, path: Path) -> "Predictions":
        return cls(**read_arrays(path))
