"""Published sites and apps, and the previews of open runs. None of them is served from here."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from ...ontology.deployments import Deployment, LivePreview, LogLine, LogSource, Number, Publication
from ...ontology.saved import Sent
from ...store.deployments import LOG_LINES_KEPT
from ..deployments import Deployer
from .context import Client, SeenRun, Stored, Who, seen_run
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Deployments"])
_PATIENCE_SECONDS = 20


class Rollback(Sent):
    to: Number | None = None
    """By default, the newest earlier version that has been live."""


async def _deployer(client: Client, store: Stored, who: Who) -> Deployer:
    return Deployer(client, store, who.projects, _PATIENCE_SECONDS)


Deployments = Annotated[Deployer, Depends(_deployer)]


@router.post("/deployments")
async def publish(wish: Publication, deployments: Deployments, client: Client, store: Stored, who: Who) -> Deployment:
    """Add a version, and the deployment if it is new. See `pending` and `error` for how it went."""
    await seen_run(wish.run, client, store, who)
    return await deployments.publish(wish)


@router.get("/deployments")
async def list_deployments(deployments: Deployments, paging: Paging) -> Page[Deployment]:
    return paging.of(await deployments.listed())


@router.get("/deployments/{name}")
async def get_deployment(name: str, deployments: Deployments) -> Deployment:
    return await deployments.get(name)


@router.delete("/deployments/{name}", status_code=204)
async def remove_deployment(name: str, deployments: Deployments) -> None:
    """With its address, versions, logs and data."""
    await deployments.remove(name)


@router.get("/deployments/{name}/logs")
async def list_deployment_logs(
    name: str,
    deployments: Deployments,
    after: Annotated[int, Query(ge=0, lt=2**63, description="A line's number")] = 0,
    limit: Annotated[int, Query(ge=1, le=LOG_LINES_KEPT)] = 200,
    source: LogSource | None = None,
) -> Page[LogLine]:
    """The last lines, oldest first."""
    return Page(data=await deployments.logs(name, limit, after, source), next_page=None)


@router.post("/deployments/{name}/rollback")
async def roll_deployment_back(name: str, deployments: Deployments, wish: Rollback | None = None) -> Deployment:
    return await deployments.roll_back(name, wish and wish.to)


@router.post("/deployments/{name}/stop")
async def stop_deployment(name: str, deployments: Deployments) -> Deployment:
    return await deployments.stop(name)


@router.post("/deployments/{name}/start")
async def start_deployment(name: str, deployments: Deployments) -> Deployment:
    return await deployments.start(name)


@router.get("/runs/{run_id}/live-previews")
async def list_live_previews(run: SeenRun, store: Stored, paging: Paging) -> Page[LivePreview]:
    """What its agents are showing now."""
    return paging.of([LivePreview(agent_id=row.agent_id, url=row.url) for row in await store.previews.of_run(run.id)])
