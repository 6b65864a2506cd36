"""The activity that gives one tool call its one result."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from pydantic import ValidationError
from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import as_blocks, text_of
from ...ontology.errors import problems_in
from ...ontology.files import printable
from ...ontology.messages import Call, CallResult, Dispatch, ToolCall
from ...store.database import OUTAGES
from ...store.log import Position, RunIsOver, first, only
from ..models.budget import result_bytes
from ..services import PinnedRun, Services
from ..workspace.folder import Refused
from . import changes
from .catalog import TOOLS
from .declaration import Context, Effect, Result, label

_FAULTS = {
    "malformed": "The arguments were not a JSON object, so nothing was run. Send the call again.",
    "cut_off": "Your reply hit its length limit inside this call, so nothing was run and no file changed. "
    "Write long content in pieces: a short write_file first, then edit_file to add the rest.",
}
_CUT_SHORT = "The work was stopped before this call finished. A command may have done part of its job."


def describe(call: ev.ToolUse, agent: ev.Agent) -> Call:
    """What the workflow must know to schedule a call. One that will be refused costs nothing."""
    text = label(call.name, call.input)
    if call.fault or call.name not in agent.tools:
        return Call(label=text, read_only=True, quick=True)
    tool = TOOLS[call.name]
    return Call(label=text, read_only=tool.effect is Effect.READ_ONLY, quick=tool.quick)


def _identity(thread: str, call: ev.ToolUse) -> str:
    return f"{thread}-{call.tool_use_id}"


async def close_calls(services: Services, run: PinnedRun, thread: str) -> None:
    """Give a result to each call that a stopped thread left open, and leave no file change half made."""
    for exchange in (await services.transcript(run, thread)).exchanges[-1:]:
        for call in exchange.calls:
            unknown = ev.ToolResult(tool_use_id=call.tool_use_id, content=as_blocks(_CUT_SHORT), is_error=True)
            recorded = await services.log.append(run.at(call.tool_use_id, thread), unknown)
            with suppress(Refused, OSError):
                if artifact := first(recorded, ev.ArtifactWritten):
                    changes.settle(run.folder, artifact, _identity(thread, call))
                elif isinstance(path := call.input.get("path"), str):
                    changes.discard(run.folder, run.folder.locate(path), _identity(thread, call))


class ToolActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @activity.defn(name="ToolCall")
    async def call(self, request: ToolCall) -> CallResult:
        self._services.require_host(request.host)
        run = await self._services.run(request.run)
        transcript = await self._services.transcript(run, request.thread)
        exchange = transcript.exchanges[-1]
        call = next((c for c in exchange.calls if c.tool_use_id == ev.tool_use_id(request.n, request.index)), None)
        if call is None:
            raise RunIsOver("The thread has moved past this call.")

        identity, position = _identity(request.thread, call), run.at(call.tool_use_id, request.thread)
        share = result_bytes(transcript, len(exchange.calls))
        left = None if request.ms_left is None else request.ms_left / 1000
        context = Context(self._services, run, transcript, identity, share, left, request.children)
        tool = TOOLS.get(call.name)
        if call.tool_use_id in exchange.results:
            recorded = await self._settled(context, await self._services.log.at(position))
        elif tool and tool.effect is Effect.FILE_CHANGE and tool.quick:
            # A change that is half made is finished, even if the run is cancelled meanwhile.
            recorded = await asyncio.shield(self._change_file(context, call, position))
        else:
            recorded = await self._perform(context, call, position)
        if isinstance(recorded, Dispatch):
            return CallResult(dispatch=recorded)

        result = only(recorded, ev.ToolResult)
        # Another agent never words its report the same way twice, so there the task alone marks a repeat.
        told = "" if request.children else text_of(result.content).replace(identity, "")
        fingerprint = hashlib.sha256(repr((call.name, sorted(call.input.items()), told)).encode()).hexdigest()[:10]
        ends = bool(tool and tool.ends_thread and not result.is_error)
        return CallResult(fingerprint=fingerprint, ends=ends, ms=result.duration_ms)

    async def _change_file(
        self, context: Context, call: ev.ToolUse, position: Position
    ) -> Sequence[ev.Event] | Dispatch:
        async with self._writing.setdefault(context.run.id, asyncio.Lock()):
            return await self._perform(context, call, position)

    async def _perform(self, context: Context, call: ev.ToolUse, position: Position) -> Sequence[ev.Event] | Dispatch:
        started, agent, folder = time.monotonic(), context.transcript.agent, context.run.folder
        decisions: list[ev.Event] = []
        artifact = None
        try:
            if call.fault:
                raise Refused(_FAULTS[call.fault])
            if call.name not in agent.tools:
                reason = f"You have no tool {call.name!r}. Your tools are: {', '.join(agent.tools)}."
                decisions.append(
                    ev.PermissionDecided(tool_use_id=call.tool_use_id, tool=call.name, allowed=False, reason=reason)
                )
                raise Refused(reason)
            result = await _invoke(context, call)
            if result.dispatch:
                return result.dispatch
            if result.change:
                artifact = await asyncio.to_thread(changes.stage, folder, result.change, context.identity, agent.id)
        except Refused as refusal:
            result = Result(str(refusal), is_error=True)
        except OUTAGES:
            raise
        except OSError as error:
            if "path" not in TOOLS[call.name].arguments.model_fields:
                raise
            result = Result(f"{call.input.get('path', '.')}: {error.strerror}.", is_error=True)

        # An edit shows the agent only its own passage, so it keeps a view current but does not give one.
        knows = artifact and (
            "content" in call.input or context.transcript.seen.get(artifact.path) == artifact.previous_digest
        )
        answer = ev.ToolResult(
            tool_use_id=call.tool_use_id,
            content=as_blocks(printable(result.text)),
            is_error=result.is_error,
            seen={artifact.path: artifact.digest} if artifact and knows else result.seen,
            sources=result.sources and list(map(printable, result.sources)),
            duration_ms=round(max(time.monotonic() - started, result.seconds) * 1000),
        )
        try:
            recorded = await self._services.log.append(
                position, *decisions, *result.events, *filter(None, [artifact]), answer
            )
        except RunIsOver:
            recorded = []
        if artifact and artifact not in recorded:
            changes.discard(folder, artifact.path, context.identity)
        if not recorded:
            raise RunIsOver(f"Run {context.run.id} has ended.")
        return await self._settled(context, recorded)

    async def _settled(self, context: Context, recorded: Sequence[ev.Event]) -> Sequence[ev.Event]:
        if artifact := first(recorded, ev.ArtifactWritten):
            await asyncio.to_thread(changes.settle, context.run.folder, artifact, context.identity)
        return recorded


async def _invoke(context: Context, call: ev.ToolUse) -> Result:
    tool = TOOLS[call.name]
    try:
        arguments = tool.arguments.model_validate(call.input)
    except ValidationError as error:
        takes = ", ".join(tool.arguments.model_fields)
        raise Refused(f"Bad arguments: {'; '.join(problems_in(error)[:10])}. {tool.name} takes: {takes}.") from None
    return await tool.handler(context, arguments)
