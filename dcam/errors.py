"""Errors whose message is written for the user."""

from collections.abc import Collection, Iterable


class DcamError(ValueError):
    """Bad input. The message is one line that names the file or argument and the cause."""


class UnreachableError(DcamError):
    """A download failed. The message says what to fetch and where to put it."""


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DcamError(f"unknown {argument} {value!r}; choose from {', '.join(choices)}")


def some(names: Iterable[object], most: int = 8) -> str:
    """Lists names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def brief(error: BaseException, most: int = 200) -> str:
    """The start of another library's message, fit to quote inside one line."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= most else text[:most] + "..."
