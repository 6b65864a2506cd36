"""A voice that an agent designed, and that all projects of one template then share."""

from datetime import datetime
from typing import Literal

from .base import Public

Method = Literal[
    "cloned",  # A design model spoke a sample from the description, and all speech imitates that sample.
    "directed",  # One of a server's own voices, given the description as its instructions.
    "piper",  # One of Piper's voices. The description has no effect.
]


class Voice(Public):
    template_id: str
    name: str
    description: str
    method: Method
    base: str | None
    created_at: datetime
