"""Checking a run on the caller's side, so that bad input is refused before anything is started or stored."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..activities.agents import settle_agents
from ..activities.models.slots import Slots
from ..activities.tools.catalog import load_library
from ..activities.workspace.access import register
from ..composition.loading import load, read_named
from ..ontology.errors import BadInput, problems_in
from ..ontology.runs import Outcome, Overrides, RunRequest
from ..settings import DEFAULT_SLOT, LOCAL_SLOT, Settings, Slot

Template = str | Path | dict[str, Any]

_LARGEST_INPUT = 1_900_000  # Temporal refuses a payload over 2 MiB.


@dataclass(frozen=True)
class Launch:
    id: str
    request: RunRequest
    slot: Slot | None
    local_models: list[str]


def own_slot(settings: Settings) -> Slot | None:
    """The endpoint, key and model of this process, which the runs that it starts use."""
    if settings.default_slot:
        return Slots(settings).get(DEFAULT_SLOT)
    return Slot(model=settings.model) if settings.model else None


def plan_launch(
    settings: Settings,
    template: Template,
    message: str,
    *,
    workspace: str | Path | None,
    project: str | None,
    overrides: Overrides | dict[str, Any],
    outcome: Outcome | dict[str, Any] | None,
    source_agent: str,
) -> Launch:
    written = template if isinstance(template, dict) else read_named(template)
    try:
        request = RunRequest.model_validate(
            {
                "template": {},
                "message": message,
                "project": project,
                "overrides": overrides,
                "outcome": outcome,
                "sourceAgent": source_agent,
            }
        )
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None
    source = "template" if isinstance(template, dict) else str(template)
    library = load_library(settings)
    team = load(written, library, request.overrides, source).template.team

    # On a machine without a worker, the slots are another machine's.
    agents = settle_agents(team, library, Slots(settings), settings) if settings.local_worker else {}
    local_models = dict.fromkeys(agent.model for agent in agents.values() if agent.slot == LOCAL_SLOT)

    request = request.model_copy(update={"template": written})
    if len(request.model_dump_json().encode()) > _LARGEST_INPUT:
        raise BadInput(f"The template and the message are over {_LARGEST_INPUT:,} bytes together. Shorten them.")
    if workspace is not None:
        request = request.model_copy(update={"workspace": str(register(settings, workspace)), "host": settings.host_id})
    run_id = f"run-{datetime.now(UTC):%y%m%d}-{secrets.token_hex(4)}"
    return Launch(run_id, request, own_slot(settings), list(local_models))
