"""A session's tool calls, by the ids and the names that the protocol gives them."""

import re
from typing import Any, NamedTuple

from .....composition.managed.inputs import derived_id
from .....composition.managed.sessions import Session
from .....composition.managed.tools import BUILT_IN
from .....ontology import events as ev
from .....ontology.dialogue import LEAD_THREAD, CallRef
from .....ontology.extensions import McpTool, server_of
from .....store.log import EventLog, Position, first

_THEIR_NAMES = {ours: theirs for theirs, ours in BUILT_IN.items()}
_THEIR_ARGUMENTS = {
    "read_file": {"path": "file_path"},
    "write_file": {"path": "file_path"},
    "edit_file": {"path": "file_path", "old_text": "old_string", "new_text": "new_string"},
}
_PLACE = re.compile(r"_([0-9_x]{3,100})_(c[0-9]{8,12})", re.ASCII)


class Call(NamedTuple):
    use: ev.ToolUse
    agent: ev.Agent
    served: McpTool | None

    @property
    def is_custom(self) -> bool:
        return self.use.name in self.agent.client_tools

    @property
    def permission(self) -> str:
        if self.use.fault or self.use.name not in self.agent.tools:
            return "deny"
        return "ask" if self.use.name in self.agent.restricted else "allow"


class Calls:
    """Remembers what it has looked up, so that a page of events costs few queries."""

    def __init__(self, log: EventLog, session: Session, servers: dict[str, str]) -> None:
        """`servers` gives the client's name for each of the operator's MCP servers."""
        self._log, self._session, self._servers = log, session, servers
        self._prefix = derived_id("sevt", session.id)[:17]
        self._starts: dict[str, ev.ThreadStarted | None] = {}
        self._uses: dict[str, list[ev.ToolUse]] = {}  # Of each thread's last reply that was seen.
        self._served: dict[str, McpTool] | None = None

    def id_of(self, thread: str, tool_use_id: str) -> str:
        return f"{self._prefix}_{thread.replace('.', 'x')}_{tool_use_id}"

    def meant_by(self, event_id: str) -> CallRef | None:
        found = event_id.startswith(self._prefix) and _PLACE.fullmatch(event_id, len(self._prefix))
        return CallRef(thread=found[1].replace("x", "."), tool_use_id=found[2]) if found else None

    def thread_id(self, thread: str) -> str:
        return derived_id("sthr", self._session.id, thread)

    async def start_of(self, thread: str) -> ev.ThreadStarted | None:
        if not self._starts.get(thread):
            self._starts[thread] = first(await self._at(thread, "begin"), ev.ThreadStarted)
        return self._starts[thread]

    async def agent_name(self, thread: str) -> str:
        start = thread != LEAD_THREAD and await self.start_of(thread)
        return start.agent.name if start else self._session.cast.lead.name

    def note(self, thread: str, uses: list[ev.ToolUse]) -> None:
        self._uses[thread] = uses

    async def find(self, thread: str, tool_use_id: str) -> Call | None:
        if not any(use.tool_use_id == tool_use_id for use in self._uses.get(thread, ())):
            reply = await self._at(thread, f"r{int(tool_use_id[1:-3])}")
            self.note(thread, [event for event in reply if isinstance(event, ev.ToolUse)])
        use = next((use for use in self._uses[thread] if use.tool_use_id == tool_use_id), None)
        if not (use and (start := await self.start_of(thread))):
            return None
        if self._served is None and server_of(use.name):
            listed = first(await self._at(None, "tools"), ev.ToolsListed)
            self._served = listed.tools if listed else {}
        return Call(use, start.agent, (self._served or {}).get(use.name))

    def spelled(self, call: Call) -> dict[str, Any]:
        """Its event, but for the id and the time."""
        name, permission = call.use.name, call.permission
        renamed = _THEIR_ARGUMENTS.get(name, {})
        event = {
            "type": "agent.custom_tool_use" if call.is_custom else "agent.tool_use",
            "name": _THEIR_NAMES.get(name, name),
            "input": {renamed.get(key, key): value for key, value in call.use.input.items()},
            "evaluated_permission": permission,
            "evaluation": None if permission == "deny" else {"type": f"always_{permission}"},
        }
        if served := call.served:
            server = self._servers.get(served.server, served.server)
            event |= {"type": "agent.mcp_tool_use", "name": served.remote_name, "mcp_server_name": server}
        return event

    async def _at(self, thread: str | None, name: str) -> list[ev.Event]:
        return list(await self._log.at(Position(self._session.id, thread, name)))
