"""What routes ask for: the client, the caller, and the things that the caller may see."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from fastapi.dependencies.models import Dependant

from ...activities.tools.catalog import load_library
from ...composition.library import Library
from ...ontology.errors import NotFound, choices
from ...ontology.saved import ProjectView, Token
from ...store.database import Store
from ...store.projects import no_project
from ..client import Longshift
from ..handle import RunHandle

# Marks a route that changes nothing although it is no GET, so that a read-only token may call it.
CHANGES_NOTHING: dict[str, Any] = {"x-read-only": True}
RowId = Annotated[int, Path(ge=1, lt=2**31)]


async def _who(request: Request) -> Token:
    return request.state.token


Who = Annotated[Token, Depends(_who)]


async def _client(request: Request, who: Who) -> Longshift:
    return request.app.state.client.for_guest(who.name, "api")


async def _store(request: Request) -> Store:
    return await request.app.state.client.store()


Client = Annotated[Longshift, Depends(_client)]
Stored = Annotated[Store, Depends(_store)]


def require_writer(who: Token) -> None:
    if who.read_only:
        raise HTTPException(403, "This token is read-only.")


async def keep_readers_to_reading(request: Request, who: Who) -> None:
    if request.method not in ("GET", "HEAD") and request.scope["route"].openapi_extra != CHANGES_NOTHING:
        require_writer(who)


def _query_names(dependant: Dependant) -> set[str]:
    return {field.alias for field in dependant.query_params}.union(*map(_query_names, dependant.dependencies))


async def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter would otherwise return everything."""
    if request.query_params:
        known = _query_names(request.scope["route"].dependant)
        for name in request.query_params.keys() - known:
            raise HTTPException(422, f"{name}: unknown parameter. {choices(name, known)}")


def require_admin(who: Token) -> None:
    if who.projects is not None:
        raise HTTPException(403, "This needs a token that is not scoped to projects.")


async def _admin(who: Who) -> Token:
    require_admin(who)
    return who


def require_project(who: Token, name: str | None) -> None:
    if not who.sees(name):
        raise HTTPException(403, f"This token works only in these projects: {', '.join(who.projects or ())}.")


async def seen_run(run_id: str, client: Client, store: Stored, who: Who) -> RunHandle:
    """A run that is out of the token's scope looks like one that does not exist."""
    if not (run_id.isprintable() and who.sees(await store.runs.project_of(run_id))):
        raise NotFound(f"No run {run_id!r}. `longshift runs` lists them.")
    return RunHandle(client, run_id)


async def _seen_project(project_id: RowId, store: Stored, who: Who) -> ProjectView:
    if not who.sees((project := await store.projects.get(project_id)).name):
        raise no_project(project_id)
    return project


async def _library(client: Client, store: Stored) -> Library:
    return load_library(client.settings).with_roles((await store.library.read()).roles)


Admin = Annotated[Token, Depends(_admin)]
SeenRun = Annotated[RunHandle, Depends(seen_run)]
SeenProject = Annotated[ProjectView, Depends(_seen_project)]
WholeLibrary = Annotated[Library, Depends(_library)]
