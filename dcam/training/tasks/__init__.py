"""What a model predicts. A new task is a subclass of `Task` and an entry in `TASKS`."""

from dcam.training.tasks.captioning import Captioning
from dcam.training.tasks.classification import MultiLabel, SingleLabel, truth_table
from dcam.training.tasks.task import Task

TASKS: dict[str, Task] = {"single_label": SingleLabel(), "multi_label": MultiLabel(), "caption": Captioning()}
__all__ = ["TASKS", "Task", "truth_table"]
