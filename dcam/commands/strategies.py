"""What --strategy means."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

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
            resolver = (
                _slurm_resolver()
                if name == "slurm"
                else tf.distribute.cluster_resolver.TFConfigClusterResolver()
            )
            if not resolver.cluster_spec():
                raise ValueError("it names no cluster")
            strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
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


def _slurm_resolver() -> Any:
    """TensorFlow's finds the workers. It fails without GPUs to deal out, so it is told of plenty."""
    import tensorflow as tf

    resolvers = tf.distribute.cluster_resolver
    slurm = resolvers.SlurmClusterResolver(gpus_per_node=1024, gpus_per_task=1, auto_set_gpu=False)
    workers, gpus = slurm.cluster_spec(), {"GPU": len(tf.config.list_physical_devices("GPU"))}
    return resolvers.SimpleClusterResolver(
        workers, "", *slurm.get_task_info(), num_accelerators=gpus, rpc_layer="grpc"
    )
