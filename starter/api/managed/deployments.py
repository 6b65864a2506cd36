"""Deployments. One with a cron has a schedule among Longshift's own."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field
from sqlmodel import col, not_, or_

from ....activities.managed.attachments import attachable
from ....activities.managed.casting import cast_of
from ....composition.managed.deployments import Cron, Deployment, DeploymentDefinition
from ....composition.managed.environments import Environment
from ....composition.managed.inputs import sending_of, words_of
from ....composition.managed.template import template_for
from ....composition.managed.wire import MetadataPatch, Wire, checked, patched
from ....ontology.errors import BadInput, Conflict, NotFound
from ....store.managed import Resource, new_id
from ...client import Longshift
from ...schedules import Scheduler
from ..context import Client, Stored
from .paging import Listing, Page, page_of

router = APIRouter(prefix="/deployments", tags=["Managed Agents: deployments"])

Status = Literal["active", "paused"]
_MANUAL = {"type": "manual"}


class CronWithTimes(Cron):
    last_run_at: datetime | None
    upcoming_runs_at: list[datetime]


class AgentDeployment(Deployment):
    type: Literal["deployment"] = "deployment"
    status: Status
    schedule: CronWithTimes | None = None  # pyright: ignore[reportIncompatibleVariableOverride]


class DeploymentChange(Wire):
    """What is left out stays. The rest is checked as a new deployment's fields are."""

    name: str | None = None
    agent: str | dict[str, Any] | None = None
    environment_id: str | None = None
    initial_events: list[dict[str, Any]] | None = None
    description: str | None = None
    schedule: dict[str, Any] | None = None
    vault_ids: list[str] | None = None
    resources: list[dict[str, Any]] | None = None
    budget: dict[str, Any] | None = None
    async_tools: dict[str, Any] = Field(default_factory=dict)
    metadata: MetadataPatch = None

    def applied_to(self, old: Deployment) -> DeploymentDefinition:
        kept = old.model_dump(include=set(DeploymentDefinition.model_fields))
        return checked(DeploymentDefinition, kept | self.given() | {"metadata": patched(old.metadata, self.metadata)})


async def _shown(client: Longshift, row: Resource) -> AgentDeployment:
    """An operator or a restore may have paused its schedule."""
    deployment, schedule = Deployment.of(row), None
    reason = deployment.paused_reason
    if deployment.schedule:
        is_on, times = await Scheduler(client).outlook(deployment.schedule_name or "")
        fired = {"trigger_context": {"type": "schedule"}, "error": None}
        last = await (await client.store()).managed.listed("deployment_run", parent=row.id, having=fired, limit=1)
        schedule = dict(deployment.schedule, upcoming_runs_at=times, last_run_at=last[0].created_at if last else None)
        reason = reason or (None if is_on else _MANUAL)
    reason = None if row.archived_at else reason
    return AgentDeployment.of(row, schedule=schedule, paused_reason=reason, status="paused" if reason else "active")


async def _settled(client: Longshift, wish: DeploymentDefinition) -> dict[str, Any]:
    """With its agent's version pinned. What would fail at the first firing is refused now."""
    store = await client.store()
    cast = await cast_of(store, wish.agent)
    template_for(
        cast, Environment.of(await store.managed.live("environment", wish.environment_id)).config, client.settings
    )
    await attachable(store, wish.vault_ids, wish.resources)
    sending_of("opening", [words_of(event, "") for event in wish.initial_events])
    pinned = {"agent": cast.lead.reference.model_dump(), "description": wish.description or None}
    return wish.model_dump(mode="json") | pinned


async def _remove_schedule(client: Longshift, name: str | None) -> None:
    with suppress(NotFound):
        await Scheduler(client).remove(name or "")


@asynccontextmanager
async def _new_schedule(
    client: Longshift, deployment_id: str, cron: Cron | None, *, paused: bool = False
) -> AsyncIterator[str | None]:
    """Each has a name of its own, and counts only once the deployment names it. So a bad cron loses nothing."""
    name = cron and f"{deployment_id.replace('_', '-')}-{secrets.token_hex(3)}"
    if cron and name:
        await Scheduler(client).add_for_deployment(name, cron.for_temporal, cron.timezone, deployment_id, paused=paused)
    try:
        yield name
    except BadInput:
        await _remove_schedule(client, name)
        raise


@router.post("")
async def create_agent_deployment(new: DeploymentDefinition, store: Stored, client: Client) -> AgentDeployment:
    body, deployment_id = await _settled(client, new), new_id("deployment")
    async with _new_schedule(client, deployment_id, new.schedule) as name:
        row = await store.managed.add("deployment", body | {"schedule_name": name}, id=deployment_id)
    return await _shown(client, row)


@router.get("")
async def list_agent_deployments(
    store: Stored, client: Client, listing: Listing, agent_id: str | None = None, status: Status | None = None
) -> Page[AgentDeployment]:
    conditions = []
    if status:
        if listing.include_archived:
            raise BadInput("status: cannot be combined with include_archived.")
        body, running = col(Resource.body), [one.name for one in await Scheduler(client).listed() if not one.paused]
        name = body["schedule_name"].as_string()
        is_active = body["paused_reason"].as_string().is_(None) & or_(name.is_(None), name.in_(running))
        conditions.append(is_active if status == "active" else not_(is_active))
    cut = await listing.rows(store, "deployment", *conditions, having=agent_id and {"agent": {"id": agent_id}})
    return page_of(cut, [await _shown(client, row) for row in cut.data])


@router.get("/{deployment_id}")
async def get_agent_deployment(deployment_id: str, store: Stored, client: Client) -> AgentDeployment:
    return await _shown(client, await store.managed.get("deployment", deployment_id))


@router.post("/{deployment_id}")
async def update_agent_deployment(
    deployment_id: str, change: DeploymentChange, store: Stored, client: Client
) -> AgentDeployment:
    old = Deployment.of(before := await store.managed.live("deployment", deployment_id))
    body = await _settled(client, new := change.applied_to(old))
    is_moved, paused = new.schedule != old.schedule, (await _shown(client, before)).status == "paused"
    async with (
        _new_schedule(client, deployment_id, new.schedule if is_moved else None, paused=paused) as name,
        store.managed.changing("deployment", deployment_id) as row,
    ):
        if row.updated_at != before.updated_at:
            raise Conflict("The deployment was changed just then. Try again.")
        row.rewrite(row.body | body | ({"schedule_name": name} if is_moved else {}))
    if is_moved:
        await _remove_schedule(client, old.schedule_name)
    return await _shown(client, row)


@router.post("/{deployment_id}/pause")
async def pause_agent_deployment(deployment_id: str, store: Stored, client: Client) -> AgentDeployment:
    """Its sessions go on, and it can still be run on request."""
    async with store.managed.changing("deployment", deployment_id) as row:
        row.rewrite(row.body | {"paused_reason": row.body.get("paused_reason") or _MANUAL})
    with suppress(NotFound):
        await Scheduler(client).pause(row.body["schedule_name"] or "")
    return await _shown(client, row)


@router.post("/{deployment_id}/unpause")
async def unpause_agent_deployment(deployment_id: str, store: Stored, client: Client) -> AgentDeployment:
    """Times that passed during the pause are not made up for."""
    async with store.managed.changing("deployment", deployment_id) as row:
        row.rewrite(row.body | {"paused_reason": None})
    if (cron := Deployment.of(row).schedule) and (name := row.body["schedule_name"]):
        if await store.schedules.find(name):
            await Scheduler(client).resume(name)
        else:  # An operator has removed it.
            await Scheduler(client).add_for_deployment(name, cron.for_temporal, cron.timezone, row.id, paused=False)
    return await _shown(client, row)


@router.post("/{deployment_id}/archive")
async def archive_agent_deployment(deployment_id: str, store: Stored, client: Client) -> AgentDeployment:
    row = await store.managed.archive("deployment", deployment_id)
    await _remove_schedule(client, row.body["schedule_name"])
    return await _shown(client, row)
