"""Process-wide set-up. Only commands do this: the library leaves its user's process alone."""

import contextlib
import ctypes
import gc
import os
import platform
import sys

from dcam.io.progress import without_native_output

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def start_tensorflow(trains: bool, xla: bool = False) -> None:
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    if trains:
        # TensorFlow turns oneDNN on for some processors only. For whole batches it is faster on others too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        _reuse_memory()
    # TensorFlow's first lines come from C++ before it reads the log level, so only the descriptor stops them.
    with without_native_output() if quiet else contextlib.nullcontext():
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    # Building a graph makes millions of objects, which Python would search for cycles again and again.
    gc.freeze()
    gc.set_threshold(200_000, 20, 50)
    if quiet:
        tf.get_logger().setLevel("ERROR")
    # Asked for determinism, XLA refuses some gradients on any device, such as that of a max-pool.
    if trains and not xla:
        tf.config.experimental.enable_op_determinism()
        # This pass merges sums of two terms into sums of many, whose order depends on the threads' timing.
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})


def _reuse_memory() -> None:
    """Left alone, glibc maps each large tensor afresh, and every step pays for its page faults."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**30), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
