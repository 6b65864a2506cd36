"""Projects, their conversations and their finishing passes."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter

from ...ontology import events as ev
from ...ontology.base import Public
from ...ontology.content import text_of
from ...ontology.operators import Finishing, FinishingStatus, finishing_workflow_id
from ...ontology.runs import RunStatus
from ...ontology.saved import ProjectView, Token
from ...store.log import Position, first
from ..projects import NewProject, ProjectChange
from .context import Client, SeenProject, Stored, Who, require_admin, require_project
from .paging import Page, Paging
from .runs import list_runs

router = APIRouter(prefix="/api", tags=["Projects"])


class Exchange(Public):
    """One run of a project: what was asked, and what came of it."""

    run_id: str
    request: str | None
    status: RunStatus
    result: str | None
    created_at: datetime


def _allowed(wish: ProjectChange, who: Token) -> dict[str, Any]:
    """A repository is reached with the operator's credentials, and a tier is the operator's guard."""
    if wish.model_fields_set & {"github_repo", "workspace_tier"}:
        require_admin(who)
    return wish.model_dump(exclude_unset=True, by_alias=False)


@router.get("/projects")
async def list_projects(store: Stored, who: Who, paging: Paging, name: str | None = None) -> Page[ProjectView]:
    names = who.projects if name is None else [name] * who.sees(name)
    return paging.cut(await store.projects.listed(names, paging.offset, paging.reach))


@router.post("/projects", status_code=201)
async def create_project(project: NewProject, client: Client, who: Who) -> ProjectView:
    """It gets its workspace from its first run."""
    require_project(who, project.name)
    return await (await client.projects()).create(**_allowed(project, who))


@router.get("/projects/{project_id}")
async def get_project(project: SeenProject) -> ProjectView:
    return project


@router.patch("/projects/{project_id}")
async def change_project(project: SeenProject, change: ProjectChange, client: Client, who: Who) -> ProjectView:
    return await (await client.projects()).change(project.name, **_allowed(change, who))


@router.delete("/projects/{project_id}", status_code=204)
async def delete_project(project: SeenProject, client: Client) -> None:
    """With its runs, their files and its memories. A user's own folder stays, as do summaries and lessons.

    Its schedules are paused. Its deployments stay, out of the reach of tokens that are scoped to projects.
    """
    await client.delete_project(project.name)


@router.get("/projects/{project_id}/conversation")
async def list_exchanges(
    project: SeenProject, client: Client, store: Stored, who: Who, paging: Paging
) -> Page[Exchange]:
    """Newest first."""
    runs, exchanges = await list_runs(client, store, who, paging, project=project.name), []
    for run in runs.data:
        asked = first(await store.log.at(Position(run.id, None, "request")), ev.UserMessage)
        exchanges.append(Exchange(**dict(run), run_id=run.id, request=asked and text_of(asked.content)))
    return Page(data=exchanges, next_page=runs.next_page)


@router.get("/finishing-passes")
async def list_finishing_passes(store: Stored, who: Who, paging: Paging) -> Page[Finishing]:
    return paging.cut(await store.finishing.listed(who.projects, paging.offset, paging.reach))


@router.get("/projects/{project_id}/finishing")
async def get_finishing_pass(project: SeenProject, client: Client) -> Finishing:
    return await client.finishing(project.name)


@router.post("/projects/{project_id}/finishing")
async def open_finishing_pass(project: SeenProject, client: Client, store: Stored) -> Finishing:
    """Opens the project's one pass, or one that failed. Its brief arrives as a question."""
    had = await store.finishing.get(project.name)
    return await client.finish(project.name, again=bool(had and had.status == FinishingStatus.FAILED))


@router.post("/projects/{project_id}/finishing/cancel", status_code=202)
async def cancel_finishing_pass(project: SeenProject, client: Client) -> Finishing:
    await client.finishing(project.name)
    await client.tell(finishing_workflow_id(project.name), lambda workflow: workflow.cancel())
    return await client.finishing(project.name)
