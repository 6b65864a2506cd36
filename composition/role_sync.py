"""Role sync: bringing agents up to date with their roles, as a three-way merge.

A saved team holds copies of what its roles gave. Each node's `from_role` records what that was, so a field that
still matches the record can follow its role, and any other is an edit.
"""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import to_json

from ..ontology.designs import RoleChange
from ..ontology.errors import BadInput, choices
from .library import Library
from .resolver import derived_services, resolve
from .schema import RoleOrigin, TeamConfig, TeamNode

_FIELDS = (
    *("name", "role", "description", "system_prompt", "requires_evidence", "agent_type"),
    *("mcp_servers", "model", "max_tokens"),
)


def mark_origins(team: TeamConfig, library: Library) -> None:
    """Record what its role gives now on each node that has no such record."""
    for node in team.nodes:
        if node.role_id and node.from_role is None:
            fresh = _resolved(TeamNode(role_id=node.role_id), library)
            marks = {field: _fingerprint(_read(fresh, field, library)) for field in _FIELDS}
            node.from_role = RoleOrigin(fields=marks, tools=fresh.tools)


def sync_roles(team: TeamConfig, library: Library, take: Collection[str] = ()) -> list[RoleChange]:
    """Updates the team in place. `take` names, as AGENT.FIELD, the edits that give way to the role."""
    # A node that names what the library lacks is left for `load` to report.
    sound = [n for n in team.nodes if n.role_id in library.roles and {*(n.profiles or ())} <= library.profiles.keys()]
    if team.gpu_services == derived_services(team, library):
        team.gpu_services = None  # They follow the tools, which may change now.
    changes = [change for node in sound for change in _Merge(node, library, take).run()]
    keys = [change.key for change in changes]
    for key in (key for key in take if key not in keys):
        raise BadInput(f"There is nothing to take for {key!r}. {choices(key, keys) if keys else 'All is up to date.'}")
    return changes


class _Merge:
    def __init__(self, node: TeamNode, library: Library, take: Collection[str]) -> None:
        self._node, self._library, self._take = node, library, take
        self._fresh = _resolved(TeamNode(role_id=node.role_id), library)
        self._origin = node.from_role.model_copy(deep=True) if node.from_role else RoleOrigin(fields={})

    def run(self) -> list[RoleChange]:
        node = self._node
        changes = [*filter(None, map(self._merge, _FIELDS))]
        if node.tools:  # Without any, it is given its role's whenever it runs.
            changes += self._merge_tools()
        if node.from_role or not all(change.kept for change in changes):
            node.from_role = self._origin
        return changes

    def _change(self, field: str, before: Any, after: Any, *, is_edit: bool) -> RoleChange:
        change = RoleChange(agent=self._node.id, field=field, before=before, after=after)
        return change.model_copy(update={"kept": is_edit and change.key not in self._take})

    def _merge(self, field: str) -> RoleChange | None:
        node, marks = self._node, self._origin.fields
        mine, theirs = (_read(one, field, self._library) for one in (node, self._fresh))
        if mine == theirs:
            marks[field] = _fingerprint(theirs)
            return None
        # Every run fills an empty field from the role. Servers that follow the tools only look empty.
        is_empty = mine is None and not (field == "mcp_servers" and node.mcp_servers is not None)
        is_left_to_the_role = is_empty and field not in marks
        is_opted_out = node.use_team_model and field in ("model", "max_tokens")
        if is_left_to_the_role or is_opted_out or marks.get(field) == _fingerprint(theirs):
            return None
        change = self._change(field, mine, theirs, is_edit=not is_empty and marks.get(field) != _fingerprint(mine))
        if not change.kept:
            marks[field] = _fingerprint(theirs)
            for name in ("model_id", "preferred_instance") if field == "model" else (field,):
                setattr(node, name, getattr(self._fresh, name) if theirs is not None else getattr(TeamNode(), name))
        return change

    def _merge_tools(self) -> Iterator[RoleChange]:
        """Tool by tool: what the role gained is added, what it lost is removed, and every other choice stands."""
        node, base, theirs = self._node, self._origin.tools, self._fresh.tools
        mine, held = node.tools, _resolved(node, self._library).tools
        gained = [tool for tool in theirs if tool not in (*held, *(base or ()), *(node.exclude_tools or ()))]
        wanted = [tool for tool in mine if tool in theirs or tool not in (base or ())] + gained or ["reply"]
        still_held = _resolved(node.model_copy(update={"tools": wanted}), self._library).tools
        wanted = [tool for tool in mine if tool in still_held] + gained or wanted
        if wanted != mine:
            yield (change := self._change("tools", mine, wanted, is_edit=base is None))
            if change.kept:
                return
            if node.mcp_servers is not None and _read(node, "mcp_servers", self._library) is None:
                node.mcp_servers = self._library.groups_of(wanted)
            node.tools = wanted
        # A tool that someone added or removed stays on record as that, whatever the role does with it later.
        added = set() if base is None else {*mine} - {*base}
        removed = [tool for tool in base or () if tool not in held and tool not in theirs]
        self._origin.tools = [tool for tool in theirs if tool not in added] + removed


def _resolved(node: TeamNode, library: Library) -> TeamNode:
    return resolve(TeamConfig(nodes=[node]), library).team.nodes[0]


def _read(node: TeamNode, field: str, library: Library) -> Any:
    """None for a field that says nothing of its own."""
    if field == "model":  # One means nothing without the other.
        slot = node.preferred_instance and f"on slot {node.preferred_instance}"
        return " ".join(filter(None, [node.model_id, slot])) or None
    value = getattr(node, field)
    is_derived = field == "mcp_servers" and value is not None and {*value} == {*library.groups_of(node.tools)}
    return None if is_derived or value == "" else value


def _fingerprint(value: Any) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()[:12]
