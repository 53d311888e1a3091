"""How a user's own classifier is called. A drop-in replacement must be called in the same way."""

import dataclasses
from collections.abc import Sequence

OWN_WEIGHTS = "its own"
"""What a run records as the weights of a user's own model."""
RETURNS = {"probabilities", "log_probabilities", "logits"}
SHAPE = {"scaling": str, "channels": int, "input_name": str, "returns": RETURNS, "output_shape": [int]}
"""Its form in a model folder."""


@dataclasses.dataclass(frozen=True)
class Interface:
    """The defaults describe the models that dcam builds."""

    output_shape: Sequence[int]
    """For one photo. A single unit stands for two classes."""
    returns: str = "probabilities"
    scaling: str = "none"
    channels: int = 3
    input_name: str = "image"
