"""The application: every route, behind the guard."""

import asyncio
from datetime import timedelta
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.security import HTTPBearer

from ...activities.telemetry.wiring import continuing_traces
from ..client import Longshift
from . import (
    deployments,
    designing,
    files,
    gpus,
    jobs,
    knowledge,
    library,
    logs,
    memory,
    projects,
    questions,
    runs,
    schedules,
    starting,
    studio,
    teams,
    tokens,
    webhooks,
)
from .context import keep_readers_to_reading, refuse_unknown_parameters
from .guard import Guard
from .managed import routes as managed
from .problems import EXPECTED, Problem, answer_to
from .streams import routes as streams
from .streams.following import Followers

_WITH_A_TOKEN = (
    starting,
    runs,
    streams,
    logs,
    files,
    questions,
    projects,
    memory,
    teams,
    designing,
    library,
    jobs,
    knowledge,
    tokens,
    webhooks,
    schedules,
    gpus,
    deployments,
    studio,
    managed,
)
_HEALTH_SECONDS = 3

health = APIRouter(tags=["Health"])


@health.get("/healthz")
async def check_health(request: Request) -> dict[str, str]:
    """503 while Postgres or Temporal is out of reach."""
    async with asyncio.timeout(_HEALTH_SECONDS):
        await request.app.state.client.ping(timedelta(seconds=_HEALTH_SECONDS - 1))
    return {"status": "ok"}


def application(client: Longshift, host: str) -> FastAPI:
    app = FastAPI(
        title="Longshift",
        version=version("longshift"),
        docs_url=None,  # Both pages load their code from other sites.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Problem, "description": "Refused"}, 503: {"model": Problem}},
        exception_handlers=dict.fromkeys(EXPECTED, answer_to),
    )
    app.state.client, app.state.followers = client, Followers()
    # The guard checks the token. HTTPBearer only says so in the OpenAPI document.
    checks = [
        Depends(HTTPBearer(auto_error=False)),
        Depends(keep_readers_to_reading),
        Depends(refuse_unknown_parameters),
    ]
    for module in _WITH_A_TOKEN:
        app.include_router(module.router, dependencies=checks)
    for router in (health, tokens.public, files.public, studio.public, managed.unsupported):
        app.include_router(router)
    app.add_middleware(continuing_traces)
    app.add_middleware(Guard, client=client, host=host)
    return app
