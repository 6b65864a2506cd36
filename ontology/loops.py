"""Noticing an agent that goes round in circles."""

from collections.abc import Sequence
from hashlib import sha256

LONGEST_CYCLE = 4
_MOST_REMEMBERED = 20_000  # What is remembered must fit in a workflow's input.


def remember(turns: Sequence[str], calls: Sequence[str], threshold: int) -> list[str]:
    """The turns that `is_looping` needs, after one that made these calls."""
    needed = min(LONGEST_CYCLE * threshold, _MOST_REMEMBERED)
    return [*turns, sha256("".join(calls).encode()).hexdigest()[:10]][-needed:] if needed else []


def is_looping(turns: Sequence[str], threshold: int) -> bool:
    """Whether the latest turns are one short cycle, `threshold` times over. Zero turns the check off."""
    return threshold > 0 and any(
        list(turns[-period * threshold :]) == list(turns[-period:]) * threshold
        for period in range(1, LONGEST_CYCLE + 1)
        if period * threshold <= len(turns)
    )
