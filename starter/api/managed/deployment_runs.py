"""A deployment's firings, each with the session that it made or the reason why it made none."""

from typing import Any, Literal

from fastapi import APIRouter
from sqlmodel import col

from ....activities.managed.firing import fire
from ....composition.managed.deployments import Deployment, DeploymentRun
from ....store.managed import Resource, new_id
from ...launch import Launch
from ..context import Client, Stored
from .paging import Created, Page, Paging, Selection, page_of

router = APIRouter(tags=["Managed Agents: deployments"])


def _shown(row: Resource) -> DeploymentRun:
    stamps = {"id": row.id, "created_at": row.created_at, "deployment_id": row.parent_id}
    return DeploymentRun.model_validate(row.body | stamps)


@router.post("/deployments/{deployment_id}/run")
async def run_agent_deployment(deployment_id: str, store: Stored, client: Client) -> DeploymentRun:
    """Also while it is paused."""
    deployment = Deployment.of(await store.managed.live("deployment", deployment_id))
    row, request = await fire(store, client.settings, deployment, new_id("deployment_run"), {"type": "manual"})
    if request:
        await client.for_guest(deployment.id, request.source_agent).launch(
            Launch(request, [], id=row.body["session_id"])
        )
    return _shown(row)


@router.get("/deployment_runs")
async def list_deployment_runs(
    store: Stored,
    paging: Paging,
    created: Created,
    deployment_id: str | None = None,
    trigger_type: Literal["manual", "schedule"] | None = None,
    has_error: bool | None = None,
) -> Page[DeploymentRun]:
    has_none = col(Resource.body).contains({"error": None})
    conditions: list[Any] = [] if has_error is None else [~has_none if has_error else has_none]
    filters = {"parent": deployment_id, "having": trigger_type and {"trigger_context": {"type": trigger_type}}}
    cut = await Selection(paging, created, include_archived=False).rows(store, "deployment_run", *conditions, **filters)
    return page_of(cut, list(map(_shown, cut.data)))


@router.get("/deployment_runs/{deployment_run_id}")
async def get_deployment_run(deployment_run_id: str, store: Stored) -> DeploymentRun:
    return _shown(await store.managed.get("deployment_run", deployment_run_id))
