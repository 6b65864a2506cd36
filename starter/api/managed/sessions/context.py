"""What the routes of a session ask for."""

from typing import Annotated, Any, Literal

from fastapi import Depends

from .....composition.managed.sessions import Session
from .....ontology.views import Run
from .....store.tables import BuildRun
from ...context import Client, Stored
from .calls import Calls

TAGS: list[Any] = ["Managed Agents: sessions"]

Status = Literal["rescheduling", "running", "idle", "terminated"]


async def _session(session_id: str, store: Stored) -> Session:
    return Session.of(await store.managed.get("session", session_id))


SeenSession = Annotated[Session, Depends(_session)]


async def _calls(session: SeenSession, store: Stored, client: Client) -> Calls:
    theirs = {one.url.rstrip("/"): one.name for agent in session.cast.nodes.values() for one in agent.mcp_servers}
    urls = {name: (server.url or "").rstrip("/") for name, server in client.settings.mcp_servers.items()}
    return Calls(store.log, session, {name: theirs[url] for name, url in urls.items() if url in theirs})


SessionCalls = Annotated[Calls, Depends(_calls)]


async def run_of(session: SeenSession, store: Stored) -> Run | None:
    return next(iter(await store.runs.matching(BuildRun.id == session.id, limit=1)), None)


SessionRun = Annotated[Run | None, Depends(run_of)]
