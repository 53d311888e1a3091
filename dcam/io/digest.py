"""Hashes of content, for keys and fingerprints."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A SHA-256 of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | np.generic):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(part.tobytes())
        else:
            total.update(json.dumps([part], sort_keys=True).encode())
    return total.hexdigest()
