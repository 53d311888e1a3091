"""The paper's two user studies. Serving and analysis need the `survey` extra."""

import importlib.util

from dcam.errors import DcamError


def require(package: str) -> None:
    if not importlib.util.find_spec(package):
        raise DcamError(f"this needs {package}; install dcam with its survey extra: pip install '.[survey]'")
