"""One handle on everything that is stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import asyncpg
from sqlalchemy import event
from sqlalchemy.exc import DisconnectionError, InterfaceError, InternalError, OperationalError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from ..ontology.errors import BadInput, LongshiftError
from ..settings import Settings
from . import migrations
from .blobs import Blobs
from .bucket import Bucket
from .container_snapshots import ContainerSnapshots
from .endings import Endings
from .finishing import FinishingGates
from .live import LiveText
from .log import EventLog
from .notices import Notices
from .runs import Runs
from .sealing import Sealer
from .traces import Traces
from .transcript import Transcripts
from .webhooks import Webhooks

if TYPE_CHECKING:
    from .access import Access
    from .deployments import Deployments
    from .hosts import Hosts
    from .idempotency import Idempotency
    from .imports import Imports
    from .knowledge import KnowledgeStore
    from .library import SavedLibrary
    from .managed import Managed
    from .memory.documents import Documents
    from .memory.entries import Memory
    from .previews import Previews
    from .projects import Projects
    from .reports import Reports
    from .schedules import Schedules
    from .teams import Teams
    from .tokens import Tokens
    from .voices import Voices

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


class Store:
    """Declaring a table takes milliseconds, so the parts that few commands need are imported on first use."""

    def __init__(self, settings: Settings, engine: AsyncEngine, pool: asyncpg.Pool) -> None:
        self.engine, self._pool, self._notices = engine, pool, Notices(pool)
        self.log = EventLog(pool)
        self.runs = Runs(engine, pool)
        self.finishing = FinishingGates(self.runs)
        self.transcripts = Transcripts(self.log)
        self.live = LiveText(self._notices, OUTAGES)
        self.endings = Endings(self._notices)
        self.blobs = Blobs(settings.folder("blobs"), Bucket(settings.blob_url, pool) if settings.blob_url else None)
        self.sealer = Sealer(settings)
        self.traces = Traces(pool)
        self.container_snapshots = ContainerSnapshots(self.runs, pool)
        self.webhooks = Webhooks(self.runs, pool, self.sealer, self._notices)

    @cached_property
    def access(self) -> "Access":
        from .access import Access

        return Access(self.runs, self._pool, self.sealer)

    @cached_property
    def memory(self) -> "Memory":
        from .memory.entries import Memory

        return Memory(self.runs, self._pool)

    @cached_property
    def documents(self) -> "Documents":
        from .memory.documents import Documents

        return Documents(self._pool)

    @cached_property
    def managed(self) -> "Managed":
        from .managed import Managed

        return Managed(self.runs)

    @cached_property
    def projects(self) -> "Projects":
        from .projects import Projects

        return Projects(self.runs)

    @cached_property
    def teams(self) -> "Teams":
        from .teams import Teams

        return Teams(self.runs)

    @cached_property
    def voices(self) -> "Voices":
        from .voices import Voices

        return Voices(self.runs)

    @cached_property
    def library(self) -> "SavedLibrary":
        from .library import SavedLibrary

        return SavedLibrary(self.runs, self._pool)

    @cached_property
    def knowledge(self) -> "KnowledgeStore":
        from .knowledge import KnowledgeStore

        return KnowledgeStore(self._pool)

    @cached_property
    def tokens(self) -> "Tokens":
        from .tokens import Tokens

        return Tokens(self.runs)

    @cached_property
    def idempotency(self) -> "Idempotency":
        from .idempotency import Idempotency

        return Idempotency(self.runs)

    @cached_property
    def reports(self) -> "Reports":
        from .reports import Reports

        return Reports(self._pool)

    @cached_property
    def schedules(self) -> "Schedules":
        from .schedules import Schedules

        return Schedules(self.runs)

    @cached_property
    def deployments(self) -> "Deployments":
        from .deployments import Deployments

        return Deployments(self.runs, self._notices)

    @cached_property
    def previews(self) -> "Previews":
        from .previews import Previews

        return Previews(self.runs, self._notices)

    @cached_property
    def imports(self) -> "Imports":
        from .imports import Imports

        return Imports(self._pool)

    @cached_property
    def hosts(self) -> "Hosts":
        from .hosts import Hosts

        return Hosts(self.runs, self._pool)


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
        yield Store(settings, engine, pool)
    finally:
        pool.terminate()
        await engine.dispose()
