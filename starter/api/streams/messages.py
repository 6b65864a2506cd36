"""AG-UI's messages. A part of a reply has the same id as a draft and in the log, so one can go on from the other."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ag_ui import core as ag

from ....activities.models.replies import as_text
from ....ontology import events as ev
from ....ontology.content import ThinkingBlock, text_of
from ....store.live import Draft

THINKING, TEXT = "thinking", "text"
_REPLY = re.compile(r"[^/]+/r(\d+)")


class Key(NamedTuple):
    thread: str
    request: int
    slot: str  # THINKING, TEXT, or the number of a call.

    @property
    def reply_id(self) -> str:
        return f"{self.thread}/r{self.request}"

    @property
    def id(self) -> str:
        if self.slot.isdigit():
            return f"{self.thread}/{ev.tool_use_id(self.request, int(self.slot))}"
        return self.reply_id + "/thinking" * (self.slot == THINKING)


class Said(NamedTuple):
    """A part of a reply, or as much of it as has been written."""

    key: Key
    text: str = ""
    tool: str = ""

    def openers(self, agent: str | None, owner: str | None) -> list[ag.BaseEvent]:
        id, slot = self.key.id, self.key.slot
        if slot == THINKING:
            kinds = ag.ReasoningStartEvent, ag.ReasoningMessageStartEvent
            return [kind(message_id=id, subagent_run_id=owner) for kind in kinds]
        if slot == TEXT:
            return [ag.TextMessageStartEvent(message_id=id, role="assistant", name=agent, subagent_run_id=owner)]
        return [
            ag.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=self.tool, parent_message_id=self.key.reply_id, subagent_run_id=owner
            )
        ]

    def rest(self, offset: int, owner: str | None) -> ag.BaseEvent:
        id, slot, delta = self.key.id, self.key.slot, self.text[offset:]
        if slot.isdigit():
            return ag.ToolCallArgsEvent(tool_call_id=id, delta=delta, subagent_run_id=owner)
        kind = ag.TextMessageContentEvent if slot == TEXT else ag.ReasoningMessageContentEvent
        return kind(message_id=id, delta=delta, subagent_run_id=owner)

    def closers(self, owner: str | None) -> list[ag.BaseEvent]:
        id, slot = self.key.id, self.key.slot
        if slot.isdigit():
            return [ag.ToolCallEndEvent(tool_call_id=id, subagent_run_id=owner)]
        kinds = [ag.TextMessageEndEvent] if slot == TEXT else [ag.ReasoningMessageEndEvent, ag.ReasoningEndEvent]
        return [kind(message_id=id, subagent_run_id=owner) for kind in kinds]


def request_of(item: ev.Logged) -> int | None:
    """The number of the model request that an event is the outcome of."""
    return int(match[1]) if (match := _REPLY.fullmatch(item.position)) else None


def said_in_log(item: ev.Logged) -> Said | None:
    if not (item.thread_id and (request := request_of(item))):
        return None
    match event := item.event:
        case ev.AgentThinking():
            thought = "".join(block.thinking for block in event.content if isinstance(block, ThinkingBlock))
            return Said(Key(item.thread_id, request, THINKING), thought)
        case ev.AgentMessage():
            return Said(Key(item.thread_id, request, TEXT), text_of(event.content))
        case ev.ToolUse():
            key = Key(item.thread_id, request, str(int(event.tool_use_id[-3:])))
            return Said(key, event.raw_input or as_text(event.input), event.name)
    return None


def said_in_draft(draft: Draft) -> Iterator[Said]:
    for part, text in draft.parts.items():
        if part.kind != "tool" or part.name:
            slot = str(part.call) if part.kind == "tool" else part.kind
            yield Said(Key(draft.thread, draft.version.request, slot), text, part.name)


def whole_message(
    id: str, role: Literal["user", "assistant"], text: str, agent: str | None = None
) -> list[ag.BaseEvent]:
    return [
        ag.TextMessageStartEvent(message_id=id, role=role, name=agent),
        ag.TextMessageContentEvent(message_id=id, delta=text),
        ag.TextMessageEndEvent(message_id=id),
    ]


class Thought(NamedTuple):
    id: str
    subagent_run_id: str | None


class Conversation:
    """The messages that a client holds once it has been sent the events."""

    def __init__(self) -> None:
        self._messages: dict[str, dict] = {}
        self._calls: dict[str, dict] = {}

    def take(self, event: ag.BaseEvent) -> None:
        def message(id: str, role: str, **fields: object) -> dict:
            owner = getattr(event, "subagent_run_id", None)
            return self._messages.setdefault(id, {"id": id, "role": role, "subagent_run_id": owner, **fields})

        match event:
            case ag.TextMessageStartEvent():
                message(event.message_id, event.role or "assistant", content="", name=event.name)
            case ag.ReasoningMessageStartEvent():
                message(event.message_id, "reasoning", content="")
            case ag.TextMessageContentEvent() | ag.ReasoningMessageContentEvent():
                self._messages[event.message_id]["content"] += event.delta
            case ag.ToolCallStartEvent(parent_message_id=str(parent)):
                function = self._calls[event.tool_call_id] = {"name": event.tool_call_name, "arguments": ""}
                calls = message(parent, "assistant").setdefault("tool_calls", [])
                calls.append({"id": event.tool_call_id, "type": "function", "function": function})
            case ag.ToolCallArgsEvent():
                self._calls[event.tool_call_id]["arguments"] += event.delta
            case ag.ToolCallResultEvent():
                message(event.message_id, "tool", content=event.content, tool_call_id=event.tool_call_id)

    def snapshot(self, drafted_thoughts: Iterable[Thought]) -> ag.MessagesSnapshotEvent:
        messages = list(self._messages.values())
        # A client keeps its reasoning when a snapshot has none, so drafts of it can then only be emptied.
        if not any(message["role"] == "reasoning" for message in messages):
            messages += [{**thought._asdict(), "role": "reasoning", "content": ""} for thought in drafted_thoughts]
        return ag.MessagesSnapshotEvent.model_validate({"messages": messages})
