"""Systematic image faults. A new one is a subclass of `SimulatedBias` and a line in `BIASES`."""

from collections.abc import Sequence

from dcam.biases.bias import Bias, SimulatedBias
from dcam.biases.blur import Blur
from dcam.errors import check_choice

BIASES: dict[str, type[SimulatedBias]] = {"blur": Blur}
__all__ = ["BIASES", "Bias", "SimulatedBias", "simulated"]


def simulated(name: str, levels: Sequence[float] | None = None) -> SimulatedBias:
    check_choice("bias", name, BIASES)
    return BIASES[name](levels)
