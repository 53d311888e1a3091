"""Where a training run stands, on disk."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import keras

from dcam import cluster
from dcam.models.network import Weights, assign


@dataclasses.dataclass
class Outcome:
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    """The loss terms of each finished epoch."""
    kept: dict[str, Weights] = dataclasses.field(default_factory=dict)
    """Each variant's best weights so far."""
    steps: int = 0
    """How many of the next epoch's batches are done."""
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    """The loss terms, summed over those batches' photos."""
    loss_scale: float = 1.0


def snapshot(state: list[keras.Variable], outcome: Outcome) -> dict[str, Any]:
    """A checkpoint's arrays, which later steps leave as they are."""
    groups = {"state": [variable.numpy() for variable in state], **outcome.kept}
    arrays = {f"{name}/{i}": array for name, group in groups.items() for i, array in enumerate(group)}
    midway = {name: getattr(outcome, name) for name in ("steps", "totals", "loss_scale")}
    return {"history": json.dumps(outcome.history), "midway": json.dumps(midway), **arrays}


def restore(path: Path, state: list[keras.Variable]) -> Outcome:
    arrays = cluster.read(path)
    history, midway = json.loads(str(arrays.pop("history"))), json.loads(str(arrays.pop("midway", "{}")))
    groups: dict[str, Weights] = {}
    for key, array in arrays.items():
        groups.setdefault(key.partition("/")[0], []).append(array)
    assign(state, groups.pop("state"))
    return Outcome(history, groups, **midway)
