"""A run's model replies, which can stand in for the model in another run."""

from typing import Any, Literal

from .base import Public
from .events import Event
from .runs import Outcome


class Recording(Public):
    format: Literal["longshift-recording-1"]
    models: list[str]
    template: dict[str, Any]
    message: str
    outcome: Outcome | None = None
    # By position in the log. An empty list marks a request that was put off for compaction.
    replies: dict[str, list[Event]]
