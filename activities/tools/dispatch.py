"""The activity that gives one tool call its one result."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from pydantic import ValidationError
from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import as_blocks, text_of
from ...ontology.errors import BadInput, problems_in
from ...ontology.files import printable
from ...ontology.messages import Call, CallResult, ToolCall, Turn
from ...store.database import OUTAGES
from ...store.log import Position, RunIsOver, first, only
from ..media.comfyui import choosing, renders
from ..models.budget import result_bytes
from ..network.rules import Denied
from ..operators.questions import Unanswered
from ..sandbox.workbench import Workbench
from ..services import PinnedRun, Services
from ..workspace.folder import Refused
from . import changes
from .catalog import tools_of
from .declaration import Context, Effect, Result, Tool, identity_of, label
from .hooked import as_hooks_leave_it, is_hooked, result_is_withheld
from .permissions import require_permission, security_level

_FAULTS = {
    "malformed": "The arguments were not a JSON object, so nothing was run. Send the call again.",
    "cut_off": "Your reply hit its length limit inside this call, so nothing was run and no file changed. "
    "Write long content in pieces: a short write_file first, then edit_file to add the rest.",
}
_CUT_SHORT = "The work was stopped before this call finished. A command may have done part of its job."


def describe(call: ev.ToolUse, agent: ev.Agent, tools: dict[str, Tool], is_hooked: bool) -> Call:
    """What the workflow must know to schedule a call. One that will be refused costs nothing."""
    text = label(call.name, call.input)
    if call.fault or not agent.may_call(call.name):
        return Call(label=text, read_only=True, quick=True)
    tool, may_ask = tools[call.name], call.name not in agent.tools or call.name in agent.restricted
    return Call(
        label=text, read_only=tool.effect is Effect.READ_ONLY and not may_ask, quick=tool.quick and not is_hooked
    )


async def close_calls(services: Services, run: PinnedRun, thread: str) -> list[ev.ToolUse]:
    """Give a result to each call that a stopped thread left open, and leave no file change half made."""
    transcript, closed = await services.transcript(run, thread), []
    for exchange in transcript.exchanges[-1:]:
        for call in exchange.calls:
            unknown = ev.ToolResult(
                tool_use_id=call.tool_use_id,
                content=as_blocks(_CUT_SHORT),
                is_error=True,
                security_level=security_level(call.name, transcript.agent),
            )
            recorded = await services.log.append(run.at(call.tool_use_id, thread), unknown)
            closed += [call] * (unknown in recorded)
            if unknown in recorded and call.name in choosing.TOOLS:
                await renders.call_off(services, run, run.at(call.tool_use_id, thread).key)
            if run.is_here and (artifact := first(recorded, ev.ArtifactWritten)):
                with suppress(OSError, BadInput):
                    changes.settle(services.view(run, transcript.agent).holding(artifact.path), artifact)
    return closed


class ToolActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="ToolCall")
    async def call(self, request: ToolCall) -> CallResult:
        run = self._services.here(await self._services.run(request.run))
        transcript = await self._services.transcript(run, request.thread)
        exchange, wanted = transcript.exchanges[-1], ev.tool_use_id(request.n, request.index)
        if not (call := next((call for call in exchange.calls if call.tool_use_id == wanted), None)):
            raise RunIsOver("The thread has moved past this call.")

        position = run.at(wanted, request.thread)
        share = result_bytes(transcript, len(exchange.calls))
        left = None if request.ms_left is None else request.ms_left / 1000
        context = Context(self._services, run, transcript, wanted, share, left, request.children)
        tool = (await tools_of(self._services, run)).get(call.name)
        if wanted in exchange.results:
            recorded = await self._settled(context, await self._services.log.at(position))
        elif tool and tool.effect is Effect.FILE_CHANGE and tool.quick:
            # A change that is half made is finished, even if the run is cancelled meanwhile.
            recorded = await asyncio.shield(self._in_turn(context, call, position))
        else:
            recorded = await self._perform(context, call, position)
        if isinstance(recorded, CallResult):
            return recorded

        result = only(recorded, ev.ToolResult)
        is_withheld = is_hooked(self._services.settings, run, call.name) and await result_is_withheld(
            self._services, run, request.thread, request.index
        )
        # Another agent never words its report the same way twice, so there the task alone marks a repeat.
        told = "" if request.children else text_of(result.content).replace(context.identity, "")
        fingerprint = hashlib.sha256(repr((call.name, sorted(call.input.items()), told)).encode()).hexdigest()[:10]
        ends = bool(tool and tool.ends_thread and not (result.is_error or is_withheld))
        return CallResult(fingerprint=fingerprint, ends=ends, ms=result.duration_ms)

    @activity.defn(name="CutShort")
    async def cut_short(self, turn: Turn) -> None:
        """After an interrupt. Taking the request's position keeps a reply that is still on its way out of the log."""
        services, run = self._services, await self._services.run(turn.run)
        await services.log.append(run.at(f"r{turn.n}", turn.thread), ev.Interrupted())
        closed, transcript = await close_calls(services, run, turn.thread), await services.transcript(run, turn.thread)
        for call in closed:
            if call.name == "run_command" and await services.log.at(run.at("sandbox")):
                bench = await Workbench.of(services, run, transcript.agent.sandbox)
                await bench.job(identity_of(turn.thread, call.tool_use_id)).call_off()
        for exchange in transcript.exchanges[-1:]:  # No result reaches the model without them.
            for index in range(len(exchange.calls)):
                await result_is_withheld(services, run, turn.thread, index)

    async def _in_turn(self, context: Context, call: ev.ToolUse, at: Position) -> Sequence[ev.Event] | CallResult:
        async with self._services.writing(context.run):
            return await self._perform(context, call, at)

    async def _perform(self, context: Context, call: ev.ToolUse, at: Position) -> Sequence[ev.Event] | CallResult:
        """The logged outcome, or what the workflow must do before it calls again."""
        services, started, artifact = self._services, time.monotonic(), None
        tool = (await tools_of(services, context.run)).get(call.name)
        async with AsyncExitStack() as until_logged:
            try:
                result = await _invoke(context, call, tool)
                if result.dispatch:
                    return CallResult(dispatch=result.dispatch)
                if result.change:
                    await until_logged.enter_async_context(services.snapshots.holding(exclusive=False))
                    staging = (
                        context.view.holding(result.change.path),
                        services.store.blobs,
                        result.change,
                        context.transcript.agent.id,
                    )
                    artifact = await asyncio.to_thread(changes.stage, *staging)
                    await _share(context, artifact)
            except Unanswered as waiting:
                return CallResult(question=waiting.question)
            except Refused as refusal:
                result = Result(str(refusal), is_error=True)
            except Denied as denied:
                refused = ev.NetworkRefused(sandbox=None, host=denied.host, port=denied.port, reason=denied.reason)
                result = Result(str(denied), is_error=True, events=[refused])
            except OUTAGES:
                raise
            except OSError as error:
                if not (tool and "path" in tool.arguments.model_fields):
                    raise
                result = Result(f"{call.input.get('path', '.')}: {error.strerror}.", is_error=True)

            answer = _as_event(context, call, result, artifact, max(time.monotonic() - started, result.seconds))
            try:
                recorded = await services.log.append(at, *result.events, *filter(None, [artifact]), answer)
            except RunIsOver:
                recorded = []
        if artifact and artifact not in recorded:
            changes.discard(context.view.holding(artifact.path), artifact)
        if not recorded:
            raise RunIsOver(f"Run {context.run.id} has ended.")
        return await self._settled(context, recorded)

    async def _settled(self, context: Context, recorded: Sequence[ev.Event]) -> Sequence[ev.Event]:
        if artifact := first(recorded, ev.ArtifactWritten):
            await asyncio.to_thread(changes.settle, context.view.holding(artifact.path), artifact)
        return recorded


async def _share(context: Context, artifact: ev.ArtifactWritten) -> None:
    try:
        await context.services.snapshots.share(list(filter(None, [artifact.digest, artifact.previous_digest])))
    except BaseException:
        changes.discard(context.view.holding(artifact.path), artifact)  # Each try would leave a draft.
        raise


async def _invoke(context: Context, call: ev.ToolUse, tool: Tool | None) -> Result:
    if call.fault:
        raise Refused(_FAULTS[call.fault])
    call = await as_hooks_leave_it(context, call)  # First, so that an operator approves what will really run.
    await require_permission(context, call)
    assert tool, "A permitted tool exists."
    try:
        arguments = tool.arguments.model_validate(call.input)
    except ValidationError as error:
        takes = ", ".join(tool.arguments.model_fields)
        raise Refused(f"Bad arguments: {'; '.join(problems_in(error)[:10])}. {tool.name} takes: {takes}.") from None
    return await tool.handler(context, arguments)


def _as_event(
    context: Context, call: ev.ToolUse, result: Result, artifact: ev.ArtifactWritten | None, seconds: float
) -> ev.ToolResult:
    seen = result.seen
    # An edit shows the agent only its own passage, so it keeps a view current but does not give one.
    if artifact and ("content" in call.input or context.transcript.seen.get(artifact.path) == artifact.previous_digest):
        seen = {artifact.path: artifact.digest}
    return ev.ToolResult(
        tool_use_id=call.tool_use_id,
        content=[*as_blocks(printable(result.text)), *result.images],
        is_error=result.is_error,
        security_level=security_level(call.name, context.agent),
        seen=seen,
        sources=result.sources and list(map(printable, result.sources)),
        duration_ms=round(seconds * 1000),
    )
