"""Checking a run on the caller's side, so that bad input is refused before anything is started or stored."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..activities.agents import settle_agents
from ..activities.arbiter.registry import needs_of_team
from ..activities.lineage import followed_up
from ..activities.models.slots import Slots
from ..activities.sandbox.mounts import require_allowed
from ..activities.saved import read_template, template_of
from ..activities.tools.catalog import load_library, local_tools
from ..activities.tools.client_side import client_tools_of
from ..activities.workspace.access import permitted, register
from ..composition.inputs import with_inputs
from ..composition.library import Library
from ..composition.loading import Loaded, UnknownName, load, read_named
from ..ontology.errors import BadInput, problems_in
from ..ontology.recordings import Recording
from ..ontology.runs import Overrides, RunRequest
from ..settings import LOCAL_SLOT, Settings

if TYPE_CHECKING:
    from .client import Longshift

Template = str | Path | dict[str, Any]

_LARGEST_INPUT = 1_900_000  # Temporal refuses a payload over 2 MiB.


def _new_run_id() -> str:
    return f"run-{datetime.now(UTC):%y%m%d}-{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Launch:
    request: RunRequest
    local_models: list[str]
    recording: Recording | None = None
    id: str = field(default_factory=_new_run_id)

    def __post_init__(self) -> None:
        if len(self.request.model_dump_json().encode()) > _LARGEST_INPUT:
            raise BadInput(f"The template and the message are over {_LARGEST_INPUT:,} bytes together. Shorten them.")


def request_of(fields: dict[str, Any]) -> RunRequest:
    try:
        return RunRequest.model_validate(fields)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


async def load_named(
    client: "Longshift", template: Template, overrides: Overrides | None = None
) -> tuple[Any, Loaded, Library]:
    """As written and as loaded. The database is started only for a name that no file knows."""
    library, source = load_library(client.settings), "template" if isinstance(template, dict) else str(template)
    written = template
    try:
        written = template if isinstance(template, dict) else read_named(template)
        return written, load(written, library, overrides, source), library
    except UnknownName:
        if not client.stack.has_database:
            raise
    store = await client.store()
    written = await read_template(store, written) if isinstance(written, str) else written
    library = library.with_roles((await store.library.read()).roles)
    return written, load(written, library, overrides, source), library


async def plan_launch(
    client: "Longshift",
    template: Template,
    fields: dict[str, Any],
    workspace: str | Path | None,
    recording: Recording | None,
) -> Launch:
    """For the home's owner, who may name any file as a template and any folder as a workspace."""
    settings, request = client.settings, request_of(fields | {"template": {}})
    written, loaded, library = await load_named(client, template, request.overrides)
    with_inputs(loaded.template.team, request.message or "")
    local_models = [] if recording else _check(settings, library, loaded)
    place = {} if workspace is None else {"workspace": str(register(settings, workspace)), "host": settings.host_id}
    return Launch(request.model_copy(update={"template": written, **place}), local_models, recording)


async def plan_follow_up(
    client: "Longshift", run: str, fields: dict[str, Any], template: Template | None, workspace: str | Path | None
) -> Launch:
    """For the home's owner, as `plan_launch` is."""
    request = request_of(fields | {"followUp": run})
    changes: dict[str, Any] = {}
    if template is not None:
        changes["template"], _, _ = await load_named(client, template, request.overrides)
    if workspace is not None:
        await followed_up(await client.store(), request.model_copy(update={"workspace": str(workspace)}))
        changes |= {"workspace": str(register(client.settings, workspace)), "host": client.settings.host_id}
    return await plan_request(client, request.model_copy(update=changes))


async def plan_request(client: "Longshift", request: RunRequest) -> Launch:
    """For a request as any Temporal client could send it, which reaches no more of this machine than that could."""
    store, settings = await client.store(), client.settings
    saved, changes = await store.library.read(), dict[str, Any]()
    written = None
    if request.follow_up:
        written = await template_of(store, await followed_up(store, request))
    elif request.fork:
        row, project = await store.runs.started(request.fork.run)
        written = row.template
        if not settings.blob_url:  # No other host has its files.
            changes["host"] = project.host
    if written is None or request.template is not None:
        changes["template"] = written = await template_of(store, request)
    if (host := changes.get("host", request.host)) not in (None, settings.host_id):
        await store.hosts.require_alive(host)
    if request.workspace and settings.local_worker and request.host in (None, settings.host_id):
        changes |= {"workspace": str(permitted(settings, request.workspace)), "host": settings.host_id}
    library = load_library(settings).with_roles(saved.roles)
    loaded = load(written, library, request.overrides)
    with_inputs(loaded.template.team, request.message or "")
    return Launch(request.model_copy(update=changes), _check(saved.defaults.over(settings), library, loaded))


def _check(settings: Settings, library: Library, loaded: Loaded) -> list[str]:
    """Refuse what the worker would refuse, and say which local models the team needs."""
    client_tools_of(loaded.template.team, local_tools())
    if not settings.local_worker:  # Without a worker here, the slots are another machine's.
        return []
    require_allowed(loaded.template.team, settings)
    agents = settle_agents(loaded.template.team, library, Slots(settings), settings)
    needs_of_team(settings, Slots(settings), loaded.template.team, agents)
    return list(dict.fromkeys(agent.model for agent in agents.values() if agent.slot == LOCAL_SLOT))
