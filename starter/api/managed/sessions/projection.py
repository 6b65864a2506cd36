"""From a run's log to a session's events. Each id comes from a position, so it is the same for every reader."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from .....composition.managed.inputs import derived_id
from .....ontology import events as ev
from .....ontology.content import ContentBlock, ImageBlock, TextBlock, as_blocks
from .....ontology.dialogue import LEAD_THREAD
from .....ontology.runs import Usage
from .....store.log import first
from .calls import Calls

Event = dict[str, Any]

_END_TURN = {"stop_reason": {"type": "end_turn"}, "stop_details": None}


def tokens_of(usage: Usage) -> dict[str, int]:
    """The protocol's input tokens leave out those of a cache."""
    cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    return {
        "input_tokens": max(0, usage.input_tokens - cached),
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cache_read_input_tokens,
    }


def totals_of(usage: Usage, active_seconds: float) -> dict[str, Any]:
    return tokens_of(usage) | {
        "cache_creation": {"ephemeral_5m_input_tokens": usage.cache_creation_input_tokens},
        "list_cost": {"amount": str(round(usage.cost_usd * 100)), "currency": "USD"},
        "active_seconds": active_seconds,
    }


def _span_usage(usage: Usage) -> dict[str, int]:
    return tokens_of(usage) | {"cache_creation_input_tokens": usage.cache_creation_input_tokens}


def _blocks(content: Iterable[ContentBlock]) -> list[dict[str, Any]]:
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, TextBlock)
        else {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": block.data}}
        for block in content
        if isinstance(block, TextBlock | ImageBlock)
    ]


def _error(kind: str, message: str, retry: str) -> Event:
    return {"type": "session.error", "error": {"type": kind, "message": message, "retry_status": {"type": retry}}}


class Projection:
    """The events of one thread. The lead's are the session's, and show the others' comings, goings and questions."""

    def __init__(self, session_id: str, calls: Calls, thread: str = LEAD_THREAD) -> None:
        self.session_id, self.calls, self.thread = session_id, calls, thread

    def id_of(self, position: str, kind: str) -> str:
        return derived_id("sevt", self.session_id, position, kind)

    async def of(self, batch: Sequence[ev.Logged]) -> list[Event]:
        """What one append comes to."""
        head, events = batch[0], [item.event for item in batch]
        if head.thread_id is None:
            found = list(self._of_the_run(head, events)) if self.thread == LEAD_THREAD else []
        else:
            found = [event async for event in self._of_a_thread(head, head.thread_id, events)]
        for event in found:
            event["id"] = event.get("id") or self.id_of(head.position, event["type"])
            event.setdefault("processed_at", head.processed_at)
        return found

    def _of_the_run(self, head: ev.Logged, events: Sequence[ev.Event]) -> Iterator[Event]:
        for event in events:
            match event:
                case ev.ClientSent():
                    yield from (dict(one.echo) for one in event.sending.inputs if one.echo)
                case ev.SteerQueued() if not event.steer_id.startswith(ev.FROM_THE_ENGINE):
                    yield {"type": "user.message", "content": _blocks(as_blocks(event.text))}
                case ev.Standing():
                    yield from self._status(event)
                case ev.GradingStarted():
                    yield {
                        "type": "span.outcome_evaluation_start",
                        "outcome_id": event.goal_id,
                        "iteration": event.iteration,
                    }
                case ev.GoalGraded():
                    spent = sum((e.model_usage for e in events if isinstance(e, ev.ModelRequestEnd)), Usage())
                    yield event.model_dump(include={"iteration", "result", "explanation"}) | {
                        "type": "span.outcome_evaluation_end",
                        "outcome_id": event.goal_id,
                        "outcome_evaluation_start_id": self.id_of(
                            f"{head.position}/start", "span.outcome_evaluation_start"
                        ),
                        "usage": _span_usage(spent),
                    }
                case ev.RunEnded():
                    yield from [_error("unknown_error", event.error, "terminal")] if event.error else []
                    yield {"type": "session.status_terminated"}

    def _status(self, standing: ev.Standing) -> Iterator[Event]:
        if standing.stance in ("running", "paused"):
            yield {"type": "session.status_running" if standing.stance == "running" else "session.status_rescheduled"}
        elif standing.stance != "new":
            reason: dict[str, Any] = {"type": standing.stance}
            if standing.stance == "requires_action":
                reason["event_ids"] = [self.calls.id_of(call.thread, call.tool_use_id) for call in standing.awaited]
            budget = standing.budget_usd and {"amount": str(round(standing.budget_usd * 100)), "currency": "USD"}
            yield {
                "type": "session.usage",
                "usage": totals_of(standing.usage, standing.active_ms / 1000),
                "budget": {"type": "limit", "max_list_cost": budget} if budget else None,
            }
            yield {"type": "session.status_idle", "stop_reason": reason, "stop_details": None}

    async def _of_a_thread(self, head: ev.Logged, thread: str, events: Sequence[ev.Event]) -> AsyncIterator[Event]:
        is_mine = thread == self.thread
        if not (is_mine or self.thread == LEAD_THREAD):
            return
        if uses := [event for event in events if isinstance(event, ev.ToolUse)]:
            self.calls.note(thread, uses)
        if span := is_mine and first(events, ev.ModelRequestEnd):
            began = head.processed_at - timedelta(milliseconds=span.duration_ms)
            yield {"type": "span.model_request_start", "processed_at": began}
        for event in events:
            match event:
                case ev.ToolUse():
                    if shown := await self._use(thread, event):
                        yield shown
                case ev.ThreadStarted() | ev.StepFinished() if thread != LEAD_THREAD:
                    for shown in await self._passage(thread, event, events):
                        yield shown
                case ev.Notice() if head.position.rpartition("/")[2].startswith("try"):
                    yield _error("model_request_failed_error", event.text, "retrying")
                case _ if not is_mine:
                    pass
                case ev.AgentMessage():
                    yield {"type": event.type, "content": _blocks(event.content)}
                case ev.AgentThinking() | ev.ContextCompacted():
                    yield {"type": event.type}
                case ev.ToolResult():
                    if not first(events, ev.ResultRelayed) and (shown := await self._result(thread, event)):
                        yield shown
                case ev.TurnEnded(error=str(error)):
                    yield _error("unknown_error", error, "exhausted")
        if span:
            yield {
                "type": "span.model_request_end",
                "model_request_start_id": self.id_of(head.position, "span.model_request_start"),
                "model_usage": _span_usage(span.model_usage),
                "is_error": span.purpose == "discarded",
            }

    async def _use(self, thread: str, use: ev.ToolUse) -> Event | None:
        call = await self.calls.find(thread, use.tool_use_id)
        if call is None or use.name in ("delegate", "reply"):  # Those show as messages between threads.
            return None
        event = {"id": self.calls.id_of(thread, use.tool_use_id), **self.calls.spelled(call)}
        if thread == self.thread:
            return event
        needs_the_client = call.is_custom or call.permission == "ask"
        return event | {"session_thread_id": self.calls.thread_id(thread)} if needs_the_client else None

    async def _result(self, thread: str, result: ev.ToolResult) -> Event | None:
        call = await self.calls.find(thread, result.tool_use_id)
        if call is None or call.use.name in ("delegate", "reply"):
            return None
        if call.is_custom:
            kind, key = "user.custom_tool_result", "custom_tool_use_id"
        else:
            kind, key = ("agent.mcp_tool_result", "mcp_tool_use_id") if call.served else (result.type, "tool_use_id")
        use_id = self.calls.id_of(thread, result.tool_use_id)
        return {"type": kind, key: use_id, "content": _blocks(result.content), "is_error": result.is_error}

    async def _passage(
        self, thread: str, event: ev.ThreadStarted | ev.StepFinished, events: Sequence[ev.Event]
    ) -> list[Event]:
        """A delegate's beginning or end, which each side sees from its own."""
        name, is_mine = await self.calls.agent_name(thread), thread == self.thread
        who = {"agent_name": name, "session_thread_id": self.calls.thread_id(thread)}
        other = (self.calls.thread_id(LEAD_THREAD), None) if is_mine else (who["session_thread_id"], name)

        def message(content: Iterable[ContentBlock], *, sent: bool) -> Event:
            kind, side = ("agent.thread_message_sent", "to") if sent else ("agent.thread_message_received", "from")
            ends = {f"{side}_session_thread_id": other[0], f"{side}_agent_name": other[1]}
            return {"type": kind, "content": _blocks(content), **ends}

        if isinstance(event, ev.ThreadStarted):
            task = first(events, ev.UserMessage)
            return [
                *[{"type": "session.thread_created", **who}] * (not is_mine),
                message(task.content if task else [], sent=not is_mine),
                {"type": "session.thread_status_running", **who},
            ]
        return [
            message(as_blocks(event.error or event.result or ""), sent=is_mine),
            {"type": "session.thread_status_idle", **who, **_END_TURN},
            {"type": "session.thread_status_terminated", **who},
        ]
