"""Times the step that `dcam train` runs by default against the same step in PyTorch, and against the peak.

    make bench-deep

Both train adapters in a frozen ResNet18 on one batch in memory, and they take turns.
docs/speed.md has the outcome.
"""

import functools
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.training.loop import Trainer

_PEAK_SIDE = 3072


def our_step(precision: str) -> tuple["Trainer", Callable[[], object]]:
    import numpy as np
    from dcam.experiments.study.plan import plan_study
    from dcam.experiments.study1 import STUDY
    from yardsticks import still_step

    from dcam.runs.jobs import trainers_for

    choices: dict[str, Any] = {"backbone": "resnet18", "weights": "none", "variants": ["debiased_mb_deep"]}
    plan = plan_study(STUDY, data="scenes", preset="quick", train_photos=40, precision=precision, **choices)
    trainer, (job,) = trainers_for(plan)[1], plan.jobs
    trainer.step.start_job(matches_features=True)
    return trainer, still_step(trainer, job, np.arange(trainer.recipe.settings.batch_size), training=True)


def sizes_of(trainer: "Trainer") -> dict[str, Any]:
    adapters = list(trainer.student.adapters.values())
    return {
        "batch": trainer.recipe.settings.batch_size,
        "precision": trainer.recipe.settings.precision,
        "side": trainer.network.image_size[0],
        "classes": trainer.network.class_count,
        "adapters": [tuple(each.down.kernel.shape)[2:] for each in adapters],
        "code": int(adapters[0].scale.kernel.shape[0]),
    }


def multiplications_in_step(trainer: "Trainer") -> float:
    """For one photo: the forward pass, the backward pass to the first adapter, and the teacher's tail."""
    from dcam.graph.blocks import multiplications
    from dcam.graph.graph import Graph

    network, student = trainer.network, trainer.student
    layers, first = student.plain_layers, next(iter(student.adapters))
    frozen = multiplications(layers)
    adapters = multiplications(Graph.of(network.tail)) - frozen
    teacher = multiplications(Graph.of(student.teacher.tail))
    return frozen + multiplications(layers.after(first)) + 3 * adapters + teacher


def main(peer_python: str, precision: str, turns: int) -> None:
    import numpy as np
    from yardsticks import seconds

    trainer, step = our_step(precision)
    sizes, matrix = sizes_of(trainer), np.ones((_PEAK_SIDE, _PEAK_SIDE), np.float32)
    timers: dict[str, Callable[[], float]] = {"dcam": functools.partial(seconds, step)}
    script = Path(__file__).with_name("peer_step.py")
    for name, compiles in (("PyTorch", False), ("PyTorch, compiled", True)):
        peer = subprocess.Popen(
            [peer_python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        print(json.dumps(sizes | {"compile": compiles}), file=peer.stdin, flush=True)
        timers[name] = functools.partial(_peer_seconds, peer)
    timers["peak"] = functools.partial(seconds, np.matmul, matrix, matrix)
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(turns + 2)][2:]
    times = {name: statistics.median(each[name] for each in rounds) for name in timers}
    peak = _PEAK_SIDE**3 / min(each["peak"] for each in rounds)
    for name in list(timers)[:-1]:
        speed, ratio = sizes["batch"] / times[name], times[name] / times["dcam"]
        print(f"{name}: {speed:.1f} photos a second; {ratio:.2f}× dcam's time")
    share = sizes["batch"] * multiplications_in_step(trainer) / times["dcam"] / peak
    print(f"dcam's step reaches {share:.0%} of a float32 matrix product's {2 * peak / 1e9:.0f} GFLOPS")


def _peer_seconds(peer: "subprocess.Popen[str]") -> float:
    assert peer.stdout
    print(file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("peer_python", str, "A Python that has torch and timm.", ".venv-peers/bin/python")
    script.flag("precision", str, "float32 or mixed_bfloat16, for both sides.", "float32")
    script.flag("turns", int, "How many steps each side takes, after two that compile.", 9, lower_bound=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DCAM_CACHE_DIR"] = scratch
        script.run(main, trains=True)
