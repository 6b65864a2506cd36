"""One handle on everything that is stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from sqlalchemy import event
from sqlalchemy.exc import DisconnectionError, InterfaceError, InternalError, OperationalError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from ..ontology.errors import BadInput, LongshiftError
from ..settings import Settings
from . import migrations
from .access import Access
from .blobs import Blobs
from .bucket import Bucket
from .container_snapshots import ContainerSnapshots
from .deployments import Deployments
from .endings import Endings
from .finishing import FinishingGates
from .hosts import Hosts
from .idempotency import Idempotency
from .knowledge import KnowledgeStore
from .library import SavedLibrary
from .live import LiveText
from .log import EventLog
from .memory.entries import Memory
from .notices import Notices
from .previews import Previews
from .projects import Projects
from .reports import Reports
from .runs import Runs
from .schedules import Schedules
from .sealing import Sealer
from .teams import Teams
from .tokens import Tokens
from .traces import Traces
from .transcript import Transcripts
from .webhooks import Webhooks

# What a database that is restarting or out of reach raises. These pass; waiting is the remedy.
OUTAGES = (
    ConnectionError,
    TimeoutError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    InterfaceError,
    InternalError,
    OperationalError,
)
# A worker that freezes inside a transaction must not keep its run locked.
_SESSION = {"idle_in_transaction_session_timeout": "3s"}


@dataclass(frozen=True)
class Store:
    engine: AsyncEngine
    log: EventLog
    runs: Runs
    finishing: FinishingGates
    transcripts: Transcripts
    live: LiveText
    blobs: Blobs
    sealer: Sealer
    access: Access
    traces: Traces
    container_snapshots: ContainerSnapshots
    endings: Endings
    memory: Memory
    projects: Projects
    teams: Teams
    library: SavedLibrary
    knowledge: KnowledgeStore
    tokens: Tokens
    idempotency: Idempotency
    reports: Reports
    webhooks: Webhooks
    schedules: Schedules
    deployments: Deployments
    previews: Previews
    hosts: Hosts


async def _connect(dsn: str | None = None, **options: Any) -> asyncpg.Connection:
    try:
        return await asyncpg.connect(dsn, timeout=10, server_settings=_SESSION, **options)
    except OSError as error:  # A name that does not resolve is an outage too.
        raise ConnectionError(str(error) or "timed out") from error


async def _keep_session(_connection: object) -> None:
    """Nothing sets session state, so a connection goes back to the pool without a round trip."""


def _refuse_closed(connection: Any, *_: object) -> None:
    """The driver hears of a server's restart by itself, so no ping is needed. The pool then opens a new connection."""
    if connection.driver_connection.is_closed():
        raise DisconnectionError


@asynccontextmanager
async def open_store(settings: Settings, url: str) -> AsyncIterator[Store]:
    """Entities go through SQLModel. The log, which every turn touches, goes straight to asyncpg."""
    url = url.replace("+asyncpg://", "://", 1)
    try:
        pool = await asyncpg.create_pool(
            url, init_size=1, min_size=0, max_size=10, connect=_connect, reset=_keep_session
        )
    except ValueError:
        raise BadInput("The database URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME.") from None
    except (OSError, asyncpg.PostgresError) as error:
        address = urlsplit(url).netloc.rpartition("@")[2]
        raise LongshiftError(f"Cannot use Postgres at {address}: {error}") from None
    # An overflow connection is closed after each use, and opening one costs more than a whole turn.
    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=lambda: _connect(url), pool_size=15, max_overflow=0
    )
    event.listen(engine.sync_engine, "checkout", _refuse_closed)
    try:
        current = None
        with suppress(asyncpg.UndefinedTableError):
            current = await pool.fetchval("SELECT version_num FROM longshift_version")
        if current != migrations.REVISIONS[-1]:
            async with engine.begin() as connection:
                await connection.run_sync(migrations.upgrade, current)
        log, runs, notices = EventLog(pool), Runs(engine, pool), Notices(pool)
        bucket = Bucket(settings.blob_url, pool) if settings.blob_url else None
        blobs, sealer = Blobs(settings.folder("blobs"), bucket), Sealer(settings)
        yield Store(
            *(engine, log, runs, FinishingGates(runs), Transcripts(log), LiveText(notices, OUTAGES), blobs, sealer),
            access=Access(runs, pool, sealer),
            traces=Traces(pool),
            container_snapshots=ContainerSnapshots(runs, pool),
            memory=Memory(runs, pool),
            projects=Projects(runs),
            teams=Teams(runs),
            library=SavedLibrary(runs, pool),
            knowledge=KnowledgeStore(pool),
            tokens=Tokens(runs),
            idempotency=Idempotency(runs),
            reports=Reports(pool),
            webhooks=Webhooks(runs, pool, sealer, notices),
            schedules=Schedules(runs),
            deployments=Deployments(runs, notices),
            previews=Previews(runs, notices),
            endings=Endings(notices),
            hosts=Hosts(runs, pool),
        )
    finally:
        pool.terminate()
        await engine.dispose()
