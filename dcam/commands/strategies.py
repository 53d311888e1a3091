"""What --strategy means."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from dcam import stopping
from dcam.commands import slurm
from dcam.errors import DcamError, brief, check_choice
from dcam.progress import log

NAMES = ("one", "mirrored", "multi_worker", "slurm")


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    check_choice("strategy", name, NAMES)
    if name == "one":
        yield
        return
    import tensorflow as tf

    from dcam import cluster

    if name == "mirrored":
        found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        strategy = tf.distribute.MirroredStrategy([device.name for device in found])
    else:
        variable = "TF_CONFIG" if name == "multi_worker" else "SLURM_STEP_NODELIST"
        if not os.environ.get(variable):
            raise DcamError(f"--strategy={name} needs {variable}, which is not set; see docs/servers.md")
        try:
            strategy = _interruptibly(lambda: _cluster_strategy(name))
        except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, tf.errors.OpError) as error:
            raise DcamError(f"{variable}: cannot start a cluster from it: {brief(error)}") from error
    lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
    try:
        with strategy.scope():
            log.info("Devices   %d on each of %d workers", cluster.devices(), cluster.workers())
            log.setLevel(logging.INFO if cluster.is_chief() else logging.WARNING)
            yield
    except lost as error:
        raise DcamError(
            "lost touch with another worker; start them all again, and the run resumes"
        ) from error


def _cluster_strategy(name: str) -> Any:
    import tensorflow as tf

    resolvers, gpus = tf.distribute.cluster_resolver, len(tf.config.list_physical_devices("GPU"))
    if name == "slurm":
        addresses, rank = slurm.workers(os.environ)
        cluster = tf.train.ClusterSpec({"worker": addresses})
        resolver = resolvers.SimpleClusterResolver(
            cluster, "", "worker", rank, num_accelerators={"GPU": gpus}, rpc_layer="grpc"
        )
    else:
        resolver = resolvers.TFConfigClusterResolver()
    if not resolver.cluster_spec():
        raise ValueError("it names no cluster")
    # Left to choose, TensorFlow sums the GPUs' gradients over gRPC, through the hosts' memory.
    ways = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(implementation=ways.NCCL if gpus else ways.AUTO)
    return tf.distribute.MultiWorkerMirroredStrategy(resolver, options)


def _interruptibly(start: Callable[[], Any]) -> Any:
    """Starts a cluster in another thread, and keeps hold of SIGTERM in this one.

    TensorFlow replaces the signal's handler with one that does nothing here, and then waits for the other
    workers without returning to Python.
    """
    handler, pool = signal.getsignal(signal.SIGTERM), futures.ThreadPoolExecutor(1)
    started, is_done = pool.submit(start), False
    try:
        while not is_done:
            is_done = bool(futures.wait([started], 0.02).done)
            signal.signal(signal.SIGTERM, handler)
    except (KeyboardInterrupt, stopping.Terminated) as stop:
        print("\nInterrupted while waiting for the other workers.", file=sys.stderr, flush=True)
        os._exit(stopping.exit_code(stop))  # Python's own exit would wait for that thread.
    pool.shutdown()
    return started.result()
