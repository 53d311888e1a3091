"""The layers that dcam builds compute in float32, whatever policy its user has set for their own."""

import contextlib
from collections.abc import Iterator

import keras


@contextlib.contextmanager
def float32_layers() -> Iterator[None]:
    """Decorates the public functions that build layers. The user's policy is put back afterwards."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
