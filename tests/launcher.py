"""`dcam` in a process of its own, with the tiny backbone.

DEVICES splits the CPU into logical devices. With SIGNAL=NUMBER,STEP the process sends itself that signal at
that step of the training loop.
"""

import itertools
import os

import tensorflow as tf

from dcam.commands import dispatcher
from dcam.training.step import Step
from tests import support

devices = [tf.config.LogicalDeviceConfiguration()] * int(os.environ.get("DEVICES", 1))
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
# The commands do this too, but only if they are the first to import TensorFlow.
tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
support.register_tiny_backbone()
number, due = map(int, os.environ.get("SIGNAL", "0,0").split(","))
step, count = Step.run, itertools.count(1)


def interrupted_step(*arguments):
    if next(count) == due:
        os.kill(os.getpid(), number)
    return step(*arguments)


Step.run = interrupted_step
dispatcher.main()
