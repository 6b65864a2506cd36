"""The operator's hooks. Each may allow, deny or modify, and one that fails denies."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic_core import to_json

from ..ontology import events as ev
from ..ontology.content import one_line
from ..ontology.extensions import Hook, HookPoint, matches
from ..settings import Settings
from ..store.log import Position, first, only
from .brevity import may_take_time
from .host_commands import Said, run_on_host
from .models.replies import parse_object
from .services import PinnedRun, Services

_MODIFIABLE: dict[HookPoint, str] = {
    "before_tool": "input",
    "after_tool": "output",
    "subagent_start": "task",
    "subagent_stop": "result",
    "before_compaction": "instructions",
}
_DENIES = 2

T = TypeVar("T", str, dict[str, Any])


@dataclass(frozen=True)
class Ruling(Generic[T]):
    value: T
    refusal: str | None = None


def hooks_for(settings: Settings, run: PinnedRun, on: HookPoint, tool: str = "") -> dict[str, Hook]:
    return {
        name: hook
        for name, hook in settings.hooks.items()
        if hook.on == on and matches(tool, hook.tools) and (not hook.opt_in or name in (run.team.hooks or ()))
    }


async def consult(
    services: Services, run: PinnedRun, on: HookPoint, at: Position, agent_id: str, value: T, **facts: Any
) -> Ruling[T]:
    """Each hook in turn gets what the last made of `value`. A logged answer is not asked for again."""
    for name, hook in hooks_for(services.settings, run, on, facts.get("tool", "")).items():
        position = at._replace(name=f"{at.name}/hook/{name}")
        if not (ran := first(await services.log.at(position), ev.HookRan)):
            may_take_time("run a hook")
            told = {"id": f"{run.execution}/{position.key}", "on": on, "run_id": run.id, "thread_id": at.thread}
            told |= {"agent_id": agent_id, "workspace": run.project.local_path, **facts, _MODIFIABLE[on]: value}
            said = await run_on_host(hook.command, to_json(told), hook.timeout_seconds, services.settings.home)
            answer = ev.HookRan(hook=name, on=on, tool_use_id=facts.get("tool_use_id"), **_understood(said, on, value))
            ran = only(await services.log.append(position, answer), ev.HookRan)
        if ran.decision == "deny":
            return Ruling(value, ran.refusal)
        if isinstance(ran.replacement, type(value)):
            value = ran.replacement
    return Ruling(value)


def _understood(said: Said, on: HookPoint, value: object) -> dict[str, Any]:
    if said.failure:
        reason = one_line(said.errors, 2000) if said.status == _DENIES else f"it {said.failure}"
        return {"decision": "deny", "reason": reason or "it gave no reason."}
    key, answer = _MODIFIABLE[on], parse_object(said.output) if said.output.strip() else {}
    garbled = {"decision": "deny", "reason": f"what it printed is not a JSON object of decision, reason and {key}."}
    if answer is None:
        return garbled
    decision, replacement = str(answer.get("decision", "allow")).lower(), answer.get(key, value)
    if decision == "deny":
        return {"decision": "deny", "reason": one_line(str(answer.get("reason") or "it gave no reason."), 2000)}
    is_known = answer.keys() <= {"decision", "reason", key} and decision in ("allow", "modify")
    if not (is_known and isinstance(replacement, type(value))):
        return garbled
    return {"decision": "allow"} if replacement == value else {"decision": "modify", "replacement": replacement}
