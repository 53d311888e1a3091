"""How far a job has come, in memory and on disk."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from dcam.io import cluster
from dcam.models.network import Weights, assign

_LOSS_SCALING = ("loss_scale", "steps_at_scale")


@dataclasses.dataclass
class TrainState:
    """A job's progress, apart from the variables of the network and the optimiser."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    """The loss terms of each finished epoch."""
    kept: dict[str, Weights] = dataclasses.field(default_factory=dict)
    """Each variant's best weights so far."""
    steps: int = 0
    """How many of the next epoch's batches are done."""
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    """What those batches add to the epoch's mean of each term."""


def snapshot(
    state: TrainState, variables: Sequence[keras.Variable], loss_scaling: Sequence[keras.Variable]
) -> dict[str, Any]:
    """The arrays of a checkpoint. They are copies, so they can be written while training goes on."""
    groups = {"state": [variable.numpy() for variable in variables], **state.kept}
    arrays = {f"{name}/{i}": array for name, group in groups.items() for i, array in enumerate(group)}
    midway = {"steps": state.steps, "totals": state.totals}
    midway |= {name: v.numpy().item() for name, v in zip(_LOSS_SCALING, loss_scaling, strict=False)}
    return {"history": json.dumps(state.history), "midway": json.dumps(midway), **arrays}


def restore(
    path: Path, variables: Sequence[keras.Variable], loss_scaling: Sequence[keras.Variable]
) -> TrainState:
    arrays = cluster.read(path)
    history, midway = json.loads(str(arrays.pop("history"))), json.loads(str(arrays.pop("midway", "{}")))
    groups: dict[str, Weights] = {}
    for key, array in arrays.items():
        groups.setdefault(key.partition("/")[0], []).append(array)
    if values := groups.pop("state", None):  # A finished job has none.
        assign(variables, values)
    for name, variable in zip(_LOSS_SCALING, loss_scaling, strict=False):
        variable.assign(midway.get(name, variable))
    return TrainState(history, groups, midway.get("steps", 0), midway.get("totals", {}))
