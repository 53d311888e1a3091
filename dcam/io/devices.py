"""Which processor does the work. TensorFlow falls back to the CPU with a warning that the commands hide."""

import collections
import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from dcam.io import cluster
from dcam.io.progress import log


def cpu_has_bfloat16() -> bool:
    """Whether oneDNN can multiply in bfloat16 here. Elsewhere that is emulated, up to 20 times slower."""
    has_onednn = sys.platform == "linux" and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return has_onednn and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def cpu_gains_from_bfloat16() -> bool:
    """Several workers could have different processors, so only a lone CPU counts."""
    return cluster.workers() == 1 and not tf.config.list_physical_devices("GPU") and cpu_has_bfloat16()


@contextlib.contextmanager
def true_float32(is_needed: bool = True) -> Iterator[None]:
    """Turns TF32 off. The photo meter reads faint detail, which 10 bits of mantissa would round away."""
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(was_on and not is_needed)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


def announce_device(precision: str = "float32") -> None:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    gpus = collections.Counter(each.get("device_name", "GPU") for each in details)
    found = ", ".join(f"{count} × {name}" for name, count in gpus.items())
    log.info("Device    %s", f"GPU ({found})" if gpus else f"CPU ({os.cpu_count()} cores)")
    if precision == "mixed_bfloat16" and not gpus and not cpu_has_bfloat16():
        log.warning(
            "this run is in mixed_bfloat16, which is slow on a CPU without avx512_bf16; "
            "starting again with --precision=float32 may be quicker"
        )
    has_driver = shutil.which("nvidia-smi") or Path("/proc/driver/nvidia/version").exists()
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if has_driver and not is_hidden and not tf.config.list_physical_devices("GPU"):
        log.warning(
            "an NVIDIA driver is installed, but TensorFlow sees no GPU, so this runs on the CPU. Install the "
            "gpu extra (pip install '.[gpu]'); TF_CPP_MIN_LOG_LEVEL=0 shows what TensorFlow lacks"
        )
