"""Whether a call may run: the agent's own tools, tool requests, and approval for Restricted ones."""

from ...ontology import events as ev
from ...ontology.extensions import server_of
from ...ontology.operators import APPROVE
from ...store.log import first, only
from ..models.narration import clipped
from ..models.replies import as_text
from ..operators.questions import answer_to
from ..workspace.folder import Refused
from .catalog import local_tools
from .declaration import Context

_LONGEST_ARGUMENTS_SHOWN = 20_000


def security_level(name: str, agent: ev.Agent) -> ev.SecurityLevel:
    if name in agent.restricted:
        return "Restricted"
    return tool.security if (tool := local_tools().get(name)) else "Elevated" if server_of(name) else "Standard"


async def require_permission(context: Context, call: ev.ToolUse) -> None:
    """Raises Refused, or Unanswered while a person is being asked. A decision is logged before the call runs."""
    agent, log = context.transcript.agent, context.services.log
    if call.name in agent.tools and call.name not in agent.restricted:
        return
    at = context.run.at(f"{call.tool_use_id}/permission", context.transcript.thread)
    if not (decided := first(await log.at(at), ev.PermissionDecided)):
        allowed, reason, approved_by = await _decide(context, call)
        decision = ev.PermissionDecided(
            tool_use_id=call.tool_use_id, tool=call.name, allowed=allowed, reason=reason, approved_by=approved_by
        )
        decided = only(await log.append(at, decision), ev.PermissionDecided)
    if not decided.allowed:
        raise Refused(decided.reason)


async def _decide(context: Context, call: ev.ToolUse) -> tuple[bool, str, str | None]:
    run, transcript, agent = context.run, context.transcript, context.transcript.agent
    if not agent.may_call(call.name):
        return False, f"You have no tool {call.name!r}. Your tools are: {', '.join(agent.tools)}.", None
    is_restricted = call.name in agent.restricted
    if not is_restricted and (run.team.tool_requests == "grant" or call.name in transcript.granted):
        return True, "Granted on request.", None

    shown = clipped(as_text(call.input), _LONGEST_ARGUMENTS_SHOWN)
    if is_restricted:
        kind, text = "approval", f"{agent.id} wants to call {call.name} with {shown}"
    else:
        kind, text = "tool_request", f"{agent.id} asks for {call.name} for the rest of its step, first with {shown}"
    at = run.at(f"{call.tool_use_id}/approval", transcript.thread)
    answer = await answer_to(context.services, run, at, kind, text, agent_id=agent.id)
    if answer.text == APPROVE:
        return True, "Approved.", answer.by
    who = "Nobody answered in time, which" if answer.by == "deadline" else "The operator"
    return False, f"{who} denied this call to {call.name}. {answer.reason or 'Do without it.'}", None
