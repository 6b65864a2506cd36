"""Every route of the protocol, and what all of them check."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request

from ....ontology.errors import BadInput
from ..context import Admin
from ..problems import MANAGED, ManagedProblem
from . import agents, credentials, deployment_runs, deployments, environments, memories, memory_stores, vaults
from .sessions import routes as sessions

_MODULES = (agents, environments, vaults, credentials, memory_stores, memories, sessions, deployments, deployment_runs)


async def _admit(
    _who: Admin,
    _beta: Annotated[bool, Query(alias="beta", include_in_schema=False)] = True,
    anthropic_workspace_id: Annotated[str | None, Header(include_in_schema=False)] = None,
) -> None:
    """The protocol has no projects, so its resources belong to the whole home."""
    if anthropic_workspace_id:
        raise BadInput("workspace_id: is not supported by Longshift, where a home is one workspace. Leave it out.")


router = APIRouter(
    prefix=MANAGED,
    dependencies=[Depends(_admit)],
    responses={"4XX": {"model": ManagedProblem, "description": "Refused"}, 503: {"model": ManagedProblem}},
)
for _module in _MODULES:
    router.include_router(_module.router)

unsupported = APIRouter(prefix=MANAGED, include_in_schema=False)


@unsupported.api_route("/{_path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def refuse_unsupported(request: Request) -> None:
    raise HTTPException(404, f"{request.method} {request.url.path[:200]} is not supported by Longshift.")
