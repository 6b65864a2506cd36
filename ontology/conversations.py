"""A run's log, read as a chat."""

from datetime import datetime
from typing import Literal

from pydantic_core import to_json

from . import events as ev
from .base import Public
from .content import ThinkingBlock, text_of

SPOKEN = (
    *("user.message", "user.steer_queued", "system.message", "question.asked", "question.answered"),
    *("agent.message", "agent.thinking", "agent.tool_use", "agent.tool_result"),
)


class Message(Public):
    sequence_number: int
    thread_id: str | None
    agent_id: str | None
    role: Literal["user", "orchestrator", "agent", "tool"]
    message_type: Literal["message", "thought", "tool_call", "tool_output"]
    content: str
    created_at: datetime

    @classmethod
    def of(cls, item: ev.Logged, agent_id: str | None) -> "Message":
        match event := item.event:
            case ev.UserMessage() | ev.SystemMessage():
                is_a_persons = not item.thread_id or (event.type == "user.message" and item.part == 0)
                said = "user" if is_a_persons else "orchestrator", "message", text_of(event.content)
            case ev.SteerQueued(is_a_teammates=True) | ev.OperatorNotified():
                said = "agent", "message", event.text
            case ev.SteerQueued() | ev.QuestionAnswered():
                said = "user", "message", event.text
            case ev.QuestionAsked():
                said = "agent" if event.agent_id else "orchestrator", "message", event.text
            case ev.AgentMessage():
                said = "agent", "message", text_of(event.content)
            case ev.AgentThinking():
                said = "agent", "thought", "".join(b.thinking for b in event.content if isinstance(b, ThinkingBlock))
            case ev.ToolUse():
                said = "agent", "tool_call", f"{event.name} {to_json(event.input).decode()}"
            case ev.ToolResult():
                said = "tool", "tool_output", text_of(event.content)
            case _:
                raise ValueError(f"{event.type} is not spoken.")
        return cls(
            sequence_number=item.seq,
            thread_id=item.thread_id,
            agent_id=agent_id,
            role=said[0],
            message_type=said[1],
            content=said[2],
            created_at=item.processed_at,
        )
