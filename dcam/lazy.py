"""Public names that load on first use."""

import importlib
from collections.abc import Mapping
from typing import Any


def resolve(package: str, homes: Mapping[str, str], name: str) -> Any:
    """A name whose home is `package.name` is that subpackage."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    module = importlib.import_module(homes[name])
    return module if homes[name] == f"{package}.{name}" else getattr(module, name)
