"""Checking the shape of a JSON record before it is used, so that damage is named and never met midway."""

from typing import Any

NUMBER = int | float


def flaw(value: Any, shape: Any, where: str = "") -> str | None:
    """What keeps `value` from having that shape, if anything.

    A shape is a type; a set of the allowed strings; `[shape]` for a list; or a dict of shapes by key, where
    a key that ends in `?` may be absent and the key `*` stands for every key.
    """
    if isinstance(shape, dict) and isinstance(value, dict):
        wanted = dict.fromkeys(value, shape["*"]) if "*" in shape else shape
        for key, inner in wanted.items():
            name = key if "*" in shape else key.removesuffix("?")
            path = f"{where}.{name}" if where else name
            if name not in value and name == key:
                return f"it lacks {path}"
            if name in value and (found := flaw(value[name], inner, path)):
                return found
        return None
    if isinstance(shape, list) and isinstance(value, list):
        return next(filter(None, (flaw(item, shape[0], where) for item in value)), None)
    if isinstance(shape, set):
        fits = isinstance(value, str) and value in shape
    else:
        fits = not isinstance(shape, dict | list) and isinstance(value, shape)
    return None if fits else f"its {where} is not of the right kind"
