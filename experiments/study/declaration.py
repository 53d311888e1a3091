"""What a study's script declares. It imports no TensorFlow, so that --help answers at once."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .claims import Claim


@dataclasses.dataclass(frozen=True)
class Study:
    """One of the paper's studies: its data, bias and backbones, and the claims that the report tests."""

    name: str
    title: str
    data: str
    task: str
    bias: str
    levels: tuple[float, ...]
    claims: tuple[Claim, ...]
    scenes: str = "scenes"
    """The built-in data that stands in for its own."""
    backbones: tuple[str, ...] = ("inception_v3",)
    quick: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The settings in which this study's `quick` preset differs from the common one."""
    quick_on_scenes: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    """By backbone, further changes to `quick` on the built-in scenes, which keep a first run short."""
