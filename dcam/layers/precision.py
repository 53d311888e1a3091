"""The mark of the layers that are never rounded. It lies in their names, since a saved model keeps those."""

FRONT, LEVEL, TRUST = "front_", "level_", "trust_"


def needs_float32(layer_name: str) -> bool:
    """The photo meter, the trust, and what follows from them magnify detail that fewer bits would lose."""
    return layer_name.startswith((FRONT, LEVEL, TRUST)) or f".{TRUST}" in layer_name
