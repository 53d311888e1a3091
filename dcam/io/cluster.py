"""Sharing work out over the devices and machines of the `tf.distribute` strategy in scope.

Without a strategy, each of these does the plain thing. With several workers, all must make the same calls
in the same order. Only the chief reads or writes a run's folder, so the workers need no disk in common.
"""

import functools
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.io.files import numbered, read_arrays, write_arrays
from dcam.io.parallel import map_ahead

Arrays = dict[str, np.ndarray]


def devices() -> int:
    """How many devices this worker has."""
    return len(tf.distribute.get_strategy().extended.worker_devices) if tf.distribute.has_strategy() else 1


def workers() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync // devices()


def rank() -> int:
    if workers() == 1:
        return 0
    resolver = tf.distribute.get_strategy().cluster_resolver
    return resolver.task_id + (resolver.task_type != "chief" and "chief" in resolver.cluster_spec().jobs)


def is_chief() -> bool:
    return rank() == 0


def own_rows(count: int) -> np.ndarray:
    """This worker's rows of a batch, as many for each device. Rows from `count` on are padding."""
    each = -(-count // (workers() * devices())) * devices()
    return np.arange(each) + rank() * each


def spread(rows: Any) -> Any:
    """Splits every tensor of a structure evenly over this worker's devices."""
    if not tf.distribute.has_strategy():
        return rows
    count = devices()

    def own_part(context: tf.distribute.experimental.ValueContext) -> Any:
        device = context.replica_id_in_sync_group % count
        return tf.nest.map_structure(lambda x: None if x is None else tf.split(x, count)[device], rows)

    return tf.distribute.get_strategy().experimental_distribute_values_from_function(own_part)


def with_xla(function: Callable[..., Any], xla: bool) -> Any:
    """Call it for each device anew, so that each trace reads its own device's variables."""
    return tf.function(function, jit_compile=True, autograph=False) if xla else function


def by_rows(function: Callable[..., Any], signature: Sequence[tf.TensorSpec], xla: bool) -> Any:
    """Compiles a function that treats each row by itself, to run on all of this worker's devices."""
    strategy, count = tf.distribute.get_strategy(), devices()
    if count == 1:
        return tf.function(function, input_signature=signature, autograph=False, jit_compile=xla or None)

    def on_device(*tensors: tf.Tensor) -> Any:
        return with_xla(function, xla)(*tensors)

    def shared_out(*tensors: tf.Tensor) -> Any:
        size = tf.shape(tensors[0])[0]
        padded = tf.range((size + count - 1) // count * count) % size
        answers = strategy.run(on_device, spread(tuple(tf.gather(tensor, padded) for tensor in tensors)))
        return tf.nest.map_structure(
            lambda answer: tf.concat(strategy.experimental_local_results(answer), 0)[:size], answers
        )

    return tf.function(shared_out, input_signature=signature, autograph=False)


def map_batches(function: Callable[[Any], Any], batches: Iterable[Any], precision: str) -> Iterator[Any]:
    """`map`, for a function from `by_rows`.

    In bfloat16 a CPU's cores spend much of one batch waiting, so two batches run at once. In float32 that
    gains nothing, and a strategy's scope does not reach other threads.
    """
    is_one_cpu = not tf.distribute.has_strategy() and not tf.config.list_logical_devices("GPU")
    overlaps = is_one_cpu and precision == "mixed_bfloat16"
    return map_ahead(function, batches, 2) if overlaps else map(function, batches)


def gather(arrays: Mapping[str, Any]) -> list[Arrays]:
    """Every worker's arrays, by rank. It returns once all have called it."""
    if workers() == 1:
        return [{name: np.asarray(array) for name, array in arrays.items()}]
    np.savez(buffer := io.BytesIO(), **arrays)
    payload = buffer.getvalue()
    words = np.frombuffer(payload + bytes(-len(payload) % 8), np.int64)
    stream = _gatherer(tf.distribute.get_strategy())(np.concatenate([[rank(), len(payload)], words])).numpy()
    found = {}
    while len(stream):
        end = 2 + -(-stream[1] // 8)
        with np.load(io.BytesIO(stream[2:end].tobytes()[: stream[1]]), allow_pickle=False) as file:
            found[stream[0]], stream = dict(file), stream[end:]
    return [found[number] for number in range(workers())]


@functools.cache
def _gatherer(strategy: tf.distribute.Strategy) -> Any:
    count = devices()

    def collect(words: tf.Tensor) -> tf.Tensor:
        from_first_device = strategy.experimental_distribute_values_from_function(
            lambda context: words[:0] if context.replica_id_in_sync_group % count else words
        )
        return strategy.gather(from_first_device, axis=0)

    return tf.function(collect, input_signature=[tf.TensorSpec((None,), tf.int64)], autograph=False)


def from_chief(arrays: Sequence[Any]) -> list[np.ndarray]:
    return list(gather(numbered(arrays))[0].values())


def chiefs(value: Any) -> Any:
    """The chief's value, as JSON gives it back, on every worker."""
    return json.loads(str(gather({"text": json.dumps(value)})[0]["text"]))


def meet() -> None:
    gather({})


def everywhere(holds: bool) -> bool:
    return all(each["holds"] for each in gather({"holds": holds}))


def exists(path: Path) -> bool:
    """Whether the file is on the chief's disk. Every worker gets the same answer."""
    return everywhere(not is_chief() or path.exists())


def read(path: Path) -> Arrays:
    return gather(read_arrays(path) if is_chief() else {})[0]


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    if is_chief():
        write_arrays(path, arrays)
