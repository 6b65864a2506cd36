"""Errors whose message is written for the person who will read it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # A sandbox's warden imports this, and starts faster without pydantic.
    from pydantic import ValidationError


class LongshiftError(Exception):
    """Trying again will not help. In an activity, it ends the run with this message."""


class BadInput(LongshiftError):
    """The caller asked for something invalid, and nothing was changed."""


class NotFound(BadInput):
    """What the caller asked about is not there, or is not theirs to see."""


class Conflict(BadInput):
    """The request is well formed, but does not fit how things stand now."""


def choices(word: str, known: Iterable[str]) -> str:
    """The fix for a name that is not among the known ones."""
    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(names)}." if names else "None is defined."


def json_path(location: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def problems_in(error: "ValidationError") -> list[str]:
    return problem_lines(error.errors(include_url=False))


def problem_lines(found: Iterable[Mapping[str, Any]]) -> list[str]:
    """One line per invalid value, each starting with its path."""
    lines = []
    for item in found:
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] == "extra_forbidden":
            message = "unknown key"
        elif message == "String should match pattern '\\S'":
            message = "is empty"
        elif item["type"] == "model_type":
            message = "Input should be an object"
        if item["type"] == "value_error" and not item["loc"]:  # A rule on several fields, which names them itself.
            lines.append(message)
        else:
            lines.append(f"{json_path(item['loc']) or '(top level)'}: {message}")
    return lines
