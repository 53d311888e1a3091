"""What --strategy means."""

import contextlib
import logging
import os
import signal
from collections.abc import Iterator
from typing import Any

from dcam.commands import rendezvous, slurm
from dcam.errors import DcamError, brief, check_choice
from dcam.io import stopping
from dcam.io.progress import log

NAMES = ("one", "mirrored", "multi_worker", "slurm")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    check_choice("strategy", name, NAMES)
    if name == "one":
        yield
        return
    import tensorflow as tf

    from dcam.io import cluster

    if name == "mirrored":
        found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        strategy = tf.distribute.MirroredStrategy([device.name for device in found])
    else:
        variable = "TF_CONFIG" if name == "multi_worker" else "SLURM_STEP_NODELIST"
        if not os.environ.get(variable):
            raise DcamError(f"--strategy={name} needs {variable}, which is not set; see docs/servers.md")
        try:
            strategy = _cluster_strategy(name)
        except (*_MALFORMED, OSError, RuntimeError, tf.errors.OpError) as error:
            raise DcamError(f"{variable}: cannot start a cluster from it: {brief(error)}") from error
    lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
    try:
        with strategy.scope():
            cluster.meet()  # From here on, every worker hears a SIGTERM.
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
    jobs = resolver.cluster_spec().as_dict()
    chiefs, workers = jobs.get("chief", []), jobs.get("worker", [])
    if resolver.task_type not in ("chief", "worker") or resolver.task_id >= len(jobs[resolver.task_type]):
        raise ValueError("its task is not one of the cluster's workers")
    rendezvous.wait_for_all(
        chiefs + workers, resolver.task_id + len(chiefs) * (resolver.task_type == "worker")
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
    # TensorFlow has just put in a handler of its own, which stops nothing.
    signal.signal(signal.SIGTERM, stopping.terminate_worker)
    return strategy
