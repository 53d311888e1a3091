"""What a model predicts. A new task is a subclass of `Task` and an entry in `TASKS`."""

from dcam.tasks.captioning import Captioning
from dcam.tasks.classification import MultiLabel, SingleLabel, truth_table
from dcam.tasks.regression import Regression
from dcam.tasks.task import Task

TASKS: dict[str, Task] = {
    task.name: task for task in (SingleLabel(), MultiLabel(), Captioning(), Regression())
}
__all__ = ["TASKS", "Task", "truth_table"]
