"""Checking a run on the caller's side, so that bad input is refused before anything is started or stored."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..activities.agents import settle_agents
from ..activities.models.slots import Slots, own_slot
from ..activities.sandbox.mounts import require_allowed
from ..activities.tools.catalog import load_library
from ..activities.workspace.access import register
from ..composition.loading import load, read_named
from ..ontology.errors import BadInput, problems_in
from ..ontology.recordings import Recording
from ..ontology.runs import RunRequest
from ..settings import LOCAL_SLOT, Settings, Slot

Template = str | Path | dict[str, Any]

_LARGEST_INPUT = 1_900_000  # Temporal refuses a payload over 2 MiB.


@dataclass(frozen=True)
class Launch:
    request: RunRequest
    slot: Slot | None
    local_models: list[str]
    recording: Recording | None = None
    id: str = field(default_factory=lambda: f"run-{datetime.now(UTC):%y%m%d}-{secrets.token_hex(4)}")


def plan_launch(
    settings: Settings,
    template: Template,
    fields: dict[str, Any],
    workspace: str | Path | None,
    recording: Recording | None,
) -> Launch:
    written = template if isinstance(template, dict) else read_named(template)
    request = _request(fields | {"template": {}}).model_copy(update={"template": written})
    local_models = _check(
        settings, written, request, "template" if isinstance(template, dict) else str(template), recording
    )
    if len(request.model_dump_json().encode()) > _LARGEST_INPUT:
        raise BadInput(f"The template and the message are over {_LARGEST_INPUT:,} bytes together. Shorten them.")
    if workspace is not None:
        request = request.model_copy(update={"workspace": str(register(settings, workspace)), "host": settings.host_id})
    return Launch(request, None if recording else own_slot(settings), local_models, recording)


def plan_descendant(settings: Settings, pinned: dict[str, Any], fields: dict[str, Any]) -> Launch:
    """A fork or a follow-up, whose worker reads the team from the earlier run."""
    request = _request(fields)
    return Launch(request, own_slot(settings), _check(settings, pinned, request, "The run's team", None))


def _request(fields: dict[str, Any]) -> RunRequest:
    try:
        return RunRequest.model_validate(fields)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


def _check(
    settings: Settings, written: Any, request: RunRequest, source: str, recording: Recording | None
) -> list[str]:
    """Refuse what the worker would refuse, and say which local models the team needs."""
    library = load_library(settings)
    team = load(written, library, request.overrides, source).template.team
    if recording or not settings.local_worker:  # Without a worker here, the slots are another machine's.
        return []
    require_allowed(team, settings)
    agents = settle_agents(team, library, Slots(settings), settings)
    return list(dict.fromkeys(agent.model for agent in agents.values() if agent.slot == LOCAL_SLOT))
