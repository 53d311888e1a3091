"""Labels and Unbiased-CAMs for a camera's frames, which have no clean partners to take them from.

Each cell of a frame is matched with the clean photos' cells that look most like it to the teacher's middle
layers. The mean of those cells' last features stands in for the clean photo's. A lamp-lit car thus finds
cars by day, although the last layers no longer know it for one.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.cluster.vq
import tensorflow as tf

from dcam.features.live import View, evenly_spaced, in_batches
from dcam.graph.blocks import block_ends
from dcam.graph.graph import Graph
from dcam.io import progress
from dcam.kernels.fusion import folded
from dcam.models.network import Network
from dcam.models.predictions import Predictions

_MOST_CELLS, _BATCH_SIZE, _ROUNDS = 20_000, 16, 20
# The class is a vote of many neighbours. The map is sharper from fewer, all of that class.
_NEIGHBOURS_FOR_CLASS, _NEIGHBOURS_FOR_MAP = 40, 20


def stand_ins(teacher: Network, clean: View, frames: View) -> Predictions:
    """The teacher's outputs for each frame's stand-in. The map is of its label, or else of the top class."""
    cells_of, shape = _cell_reader(teacher), teacher.tail.output.shape[1:]
    count = math.prod(shape[:-1])
    some = evenly_spaced(len(clean.levels), _MOST_CELLS // count + 1)
    looks, features = _cells(cells_of, clean, some)
    own, _ = _cells(cells_of, frames, np.arange(len(frames.levels)))
    classes = tf.constant(clean.photos.labels[some].repeat(count, axis=0))
    looks, features = (each.reshape(-1, each.shape[-1]) for each in (looks, features))
    bank = tf.constant(features)

    def answers(labels: np.ndarray, is_for_map: bool) -> Iterator[dict[str, tf.Tensor]]:
        # Taking each set's mean off lets a class outweigh the fault, but blurs which cell is which.
        ours, theirs = (_directions(each, is_centred=not is_for_map) for each in (own, looks))
        neighbours = _NEIGHBOURS_FOR_MAP if is_for_map else _NEIGHBOURS_FOR_CLASS
        for rows in progress.counted(
            in_batches(np.arange(len(own)), _BATCH_SIZE), "Matching frames", "batches"
        ):
            is_of_class = tf.reduce_any(classes == labels[rows, None, None], axis=2) & is_for_map
            likeness = tf.einsum("nck,mk->ncm", ours[rows], theirs) + 2 * tf.cast(
                is_of_class[:, None], tf.float32
            )
            nearest = tf.unstack(
                tf.math.top_k(likeness, min(neighbours, len(looks) // 50 + 1)).indices, axis=2
            )
            mean = sum(tf.gather(bank, each) for each in nearest) / len(nearest)
            yield teacher.predict(tf.reshape(mean, (-1, *shape)), tf.stack([labels[rows]] * 3, axis=1))

    given = frames.photos.labels[:, 0]
    votes = np.concatenate([each["probabilities"] for each in answers(given, False)])
    if teacher.activation == "softmax":
        votes = np.eye(votes.shape[1], dtype=np.float32)[_regrouped(votes, given)]
    labels = np.where(given >= 0, given, votes.argmax(axis=1)).astype(np.int32)
    return Predictions(votes, np.concatenate([x["cams"] for x in answers(labels, True)]))


def _regrouped(probabilities: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each frame's class, by k-means on the logits, started from the votes and held by the `given` labels.

    A fault weakens some classes more than others. This moves the borders between the classes to where the
    frames leave a gap, and assumes nothing of how common each is.
    """
    logits = np.log(probabilities + 1e-12)
    logits -= logits.mean(axis=1, keepdims=True)
    labels = np.where(given >= 0, given, logits.argmax(axis=1))
    for _ in range(_ROUNDS):
        centres = np.stack([logits[labels == label].mean(axis=0) for label in np.unique(labels)])
        labels = np.where(given >= 0, given, np.unique(labels)[scipy.cluster.vq.vq(logits, centres)[0]])
    return labels


def _cell_reader(teacher: Network) -> Callable[[np.ndarray], list[tf.Tensor]]:
    """From photos to the middle and the last features of each of the map's cells."""
    graph = Graph.of(teacher.trunk).then(teacher.tail)
    ends, last, run = block_ends(graph), graph.output, folded(graph)
    finer = [end for end in ends if len(end.shape) == len(last.shape) == 4 and end.shape[1] > last.shape[1]]
    alike = [end for end in ends if end.shape[:-1] == last.shape[:-1]]
    middle = finer[-1] if finer else alike[len(alike) * 2 // 3]

    def read(photos: tf.Tensor) -> list[tf.Tensor]:
        run.run(photos, known := dict[object, tf.Tensor]())  # type: ignore[arg-type]
        looks = tf.image.resize(known[middle], last.shape[1:3], "area") if finer else known[middle]
        return [
            tf.reshape(x, (tf.shape(x)[0], math.prod(last.shape[1:-1]), -1)) for x in (looks, known[last])
        ]

    return tf.function(read, input_signature=[tf.TensorSpec(graph.input.shape)], autograph=False)


def _cells(read: Callable, view: View, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells' middle and last features."""
    parts = map(read, view.pixels(in_batches(positions, _BATCH_SIZE)))
    looks, features = map(
        np.concatenate, zip(*progress.counted(parts, "Reading cells", "batches"), strict=True)
    )
    return looks, features


def _directions(cells: np.ndarray, is_centred: bool) -> np.ndarray:
    mean = cells.reshape(-1, cells.shape[-1]).mean(axis=0) if is_centred else 0
    return tf.math.l2_normalize(cells - mean, axis=-1).numpy()
