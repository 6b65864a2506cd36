"""A run's log, read as a chat."""

from datetime import datetime
from typing import Literal

from .base import Public


class Message(Public):
    sequence_number: int
    thread_id: str | None
    agent_id: str | None
    role: Literal["user", "orchestrator", "agent", "tool"]
    message_type: Literal["message", "thought", "tool_call", "tool_rejected", "tool_output"]
    content: str
    created_at: datetime
