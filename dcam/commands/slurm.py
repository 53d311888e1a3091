"""The workers of a Slurm job step, from the variables that `srun` sets.

TensorFlow's own resolver sorts hosts as text, which swaps the ranks of `node[9-10]`, cannot read
`gpu[1-2]-ib`, and always takes port 8888.
"""

import itertools
import re
from collections.abc import Mapping

# Below the ports that Linux hands out to outgoing connections.
_FIRST_PORT, _PORTS = 12_000, 20_000


def workers(variables: Mapping[str, str]) -> tuple[list[str], int]:
    """Each task's `host:port` by rank, and this task's rank. Tasks are dealt in blocks, as by default."""
    hosts = host_names(variables["SLURM_STEP_NODELIST"])
    counts = [
        int(count)
        for count, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_STEP_TASKS_PER_NODE"])
        for _ in range(int(nodes or 1))
    ]
    # Jobs that share a node must not share a port, so it depends on the job and the step.
    step = int(variables.get("SLURM_JOB_ID", 0)) * 101 + int(variables.get("SLURM_STEP_ID", 0)) * 8
    port = int(variables.get("DCAM_PORT") or _FIRST_PORT + step % _PORTS)
    addresses = [
        f"{host}:{port + n}" for host, count in zip(hosts, counts, strict=True) for n in range(count)
    ]
    return addresses, int(variables["SLURM_PROCID"])


def host_names(hostlist: str) -> list[str]:
    """Expands a list such as `login,rack[1-2]n[08-10,15]-ib`, in its own order."""
    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        pieces = re.split(r"\[([^\]]*)\]", pattern)
        choices = (_numbers(piece) if place % 2 else [piece] for place, piece in enumerate(pieces))
        names += ["".join(parts) for parts in itertools.product(*choices)]
    return names


def _numbers(ranges: str) -> list[str]:
    bounds = (part.split("-") for part in ranges.split(","))
    return [f"{n:0{len(ends[0])}}" for ends in bounds for n in range(int(ends[0]), int(ends[-1]) + 1)]
