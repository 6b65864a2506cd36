"""The hooks around a tool call. A call that is faulty, or that the agent may not make at all, meets none."""

from ...ontology import events as ev
from ...ontology.content import text_of
from ...settings import Settings
from ..hooks import consult, hooks_for
from ..services import PinnedRun, Services
from ..workspace.folder import Refused
from .declaration import Context


def is_hooked(settings: Settings, run: PinnedRun, tool: str) -> bool:
    return any(hooks_for(settings, run, on, tool) for on in ("before_tool", "after_tool"))


async def as_hooks_leave_it(context: Context, call: ev.ToolUse) -> ev.ToolUse:
    if not context.agent.may_call(call.name):
        return call
    at = context.run.at(f"{call.tool_use_id}/before", context.transcript.thread)
    facts = {"tool": call.name, "tool_use_id": call.tool_use_id}
    ruling = await consult(context.services, context.run, "before_tool", at, context.agent.id, call.input, **facts)
    if ruling.refusal:
        raise Refused(ruling.refusal)
    return call if ruling.value is call.input else call.model_copy(update={"input": ruling.value})


async def result_is_withheld(services: Services, run: PinnedRun, thread: str, index: int) -> bool:
    """Shows a logged result to the hooks, with any changed file on disk. The transcript takes their answers in."""
    transcript = await services.transcript(run, thread)
    call = (exchange := transcript.exchanges[-1]).calls[index]
    if call.fault or not transcript.agent.may_call(call.name):
        return False
    at, result = run.at(f"{call.tool_use_id}/after", thread), exchange.results[call.tool_use_id]
    facts = {"tool": call.name, "tool_use_id": call.tool_use_id, "input": call.input, "is_error": result.is_error}
    ruling = await consult(services, run, "after_tool", at, transcript.agent.id, text_of(result.content), **facts)
    return bool(ruling.refusal)
