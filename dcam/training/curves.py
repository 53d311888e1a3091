"""Loss curves for TensorBoard. They are written without it, since it is not needed to train."""

import time
from pathlib import Path

import tensorflow as tf

from dcam.data.writing import record_writer
from dcam.io.storage import staged


def write_epoch(folder: Path, epoch: int, losses: dict[str, float]) -> None:
    """A file for each epoch, so that a rerun repeats no point and a kill cuts no file short."""
    event = tf.compat.v1.Event(wall_time=time.time(), step=epoch)
    for name, loss in losses.items():
        event.summary.value.add(tag=name.replace("_", "/", 1), simple_value=loss)
    with staged(folder / f"events.out.tfevents.{epoch:06}") as draft, record_writer(draft) as writer:
        writer.write(event.SerializeToString())
