"""Taking a client's events. They are accepted once Temporal has their signal, and a worker logs them from there."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from .....activities.operators.questions import answer_position, call_question_id
from .....activities.operators.signals import signal_position
from .....composition.managed import inputs as sent
from .....ontology import dialogue as d
from .....ontology import events as ev
from .....ontology.errors import BadInput
from .....ontology.operators import APPROVE, DENY
from .....store.database import Store
from .....store.log import Position, first, only
from ....client import Longshift
from ....handle import polled
from .calls import Calls

RECEIPT_SECONDS = 2
_AT_REST = ("new", "end_turn", "retries_exhausted")


class Intake:
    """Checks one request's events against the log, and makes inputs of them."""

    def __init__(self, store: Store, session_id: str, calls: Calls) -> None:
        self._store, self._run, self._calls = store, session_id, calls
        self._answers: dict[tuple[d.CallRef, str], str] = {}

    async def inputs(self, events: Sequence[sent.ClientEvent], ids: Sequence[str]) -> list[d.Input | None]:
        """None for an answer that the session has had already."""
        for index, (before, event) in enumerate(pairwise([None, *events])):
            is_placed = index == len(events) - 1 and isinstance(before, sent.UserMessage)
            if isinstance(event, sent.SystemMessage) and not is_placed:
                raise BadInput("events: a system.message must come last, and right after a user.message.")
        return [await self._input(event, event_id) for event, event_id in zip(events, ids, strict=True)]

    async def _input(self, event: sent.ClientEvent, event_id: str) -> d.Input | None:
        echo = sent.echo_of(event, event_id)
        match event:
            case sent.Interrupt():
                if event.session_thread_id not in (None, self._calls.thread_id(d.LEAD_THREAD)):
                    raise BadInput(
                        "session_thread_id: interrupting one subagent is not supported by Longshift. Leave it out."
                    )
                return d.Halt(echo=echo)
            case sent.ToolConfirmation():
                allowed = event.result == "allow"
                call = await self._open_call(event.tool_use_id, "approval", APPROVE if allowed else DENY)
                return call and d.Confirm(call=call, allowed=allowed, reason=event.deny_message or "", echo=echo)
            case sent.CustomToolResult():
                call = await self._open_call(event.custom_tool_use_id, "result", text := sent.joined(event.content))
                return call and d.Return(call=call, text=text, is_error=bool(event.is_error), echo=echo)
        return sent.words_of(event, event_id)

    async def _open_call(self, event_id: str, about: str, answer: str) -> d.CallRef | None:
        ref = self._calls.meant_by(event_id)
        if not (ref and (call := await self._calls.find(ref.thread, ref.tool_use_id))):
            raise BadInput(f"The session has no tool call {event_id[:100]!r}.")
        if about == "approval" and call.permission != "ask":
            raise BadInput(f"The call {event_id} needs no confirmation.")
        if about == "result" and not call.is_custom:
            raise BadInput(f"The call {event_id} is not to a custom tool.")
        if (earlier := await self._answer(ref, about)) == answer:
            return None
        if earlier is not None or await self._store.log.at(Position(self._run, ref.thread, ref.tool_use_id)):
            raise BadInput(f"The call {event_id} is over: it was answered otherwise, or interrupted.")
        if about == "result" and call.permission == "ask" and await self._answer(ref, "approval") != APPROVE:
            raise BadInput(f"The call {event_id} has not been allowed. Send a user.tool_confirmation first.")
        self._answers[ref, about] = answer
        return ref

    async def _answer(self, call: d.CallRef, about: str) -> str | None:
        if (call, about) in self._answers:
            return self._answers[call, about]
        row, _ = await self._store.runs.started(self._run)
        at = answer_position(self._run, call_question_id(row.execution or "", call, about))
        answered = first(await self._store.log.at(at), ev.QuestionAnswered)
        return answered and answered.text


async def receipt(store: Store, run: str, signal_id: str) -> ev.Logged | None:
    return await store.log.entry(signal_position(run, signal_id))


async def deliver(client: Longshift, run: str, sending: d.Sending) -> datetime | None:
    """When it was logged, or None if it waits for a worker."""
    await client.tell(run, lambda workflow: workflow.signal("send", sending.model_dump(mode="json")))
    return await taken_in(await client.store(), run, sending.signal_id)


async def taken_in(store: Store, run: str, signal_id: str) -> datetime | None:
    """Also waits for the status to follow, or a client that polls would take the last turn's end for the next one's."""

    async def logged_or_too_late() -> ev.Logged | bool:
        head = await store.log.head(run)
        return await receipt(store, run, signal_id) or not head or head.has_ended

    if not isinstance(item := await polled(logged_or_too_late, RECEIPT_SECONDS), ev.Logged):
        return None
    if isinstance(item.event, ev.SignalRejected):
        raise BadInput(item.event.reason)
    outdated = {stance for one in only([item.event], ev.ClientSent).sending.inputs for stance in _ended_by(one)}

    async def has_followed() -> bool:
        newest = await store.log.about(run, "standing", newest=1)
        return any(n.seq > item.seq or only([n.event], ev.Standing).stance not in outdated for n in newest)

    if outdated:
        await polled(has_followed, RECEIPT_SECONDS)
    return item.processed_at


def _ended_by(given: d.Input) -> Sequence[d.Stance]:
    match given:
        case d.Say() | d.Goal():
            return _AT_REST
        case d.Confirm() | d.Return() | d.Halt(ends=False):
            return ["requires_action"]
        case d.Amend(sets_budget=True):
            return ["budget_reached"]
    return []
