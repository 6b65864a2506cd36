"""All rows of the database, out and in. They travel as data, so this needs no pg_dump and runs no file's SQL."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import IO, Any

import asyncpg
from sqlalchemy import MetaData, text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlmodel import SQLModel

from ..ontology.base import Public
from ..ontology.errors import BadInput, LongshiftError
from . import migrations

_SERIALS = """
SELECT table_name, column_name, pg_get_serial_sequence(quote_ident(table_name), column_name) AS counter
FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = ANY($1)
"""


class Dump(Public):
    revision: str
    tables: dict[str, list[str]]  # With their columns. Each comes after those that it refers to.
    runs: int


@asynccontextmanager
async def _transaction(engine: AsyncEngine, isolation: str) -> AsyncIterator[tuple[AsyncConnection, Any]]:
    async with engine.execution_options(isolation_level=isolation).begin() as connection:
        await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        yield connection, (await connection.get_raw_connection()).driver_connection


def every_table() -> MetaData:
    """A table is known only once its module has been imported."""
    for module in walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        if not module.name.startswith(migrations.__name__):
            import_module(module.name)
    return SQLModel.metadata


async def dump(engine: AsyncEngine, file_for: Callable[[str], IO[bytes]]) -> Dump:
    """As of one moment, whatever is written meanwhile."""
    tables = {table.name: list(table.columns.keys()) for table in every_table().sorted_tables}
    async with _transaction(engine, "REPEATABLE READ") as (_, driver):
        for table, columns in tables.items():
            with file_for(table) as file:
                await driver.copy_from_table(table, columns=columns, output=file)
        revision, runs = await driver.fetchrow(
            "SELECT version_num, (SELECT count(*) FROM build_runs) FROM longshift_version"
        )
    return Dump(revision=revision, tables=tables, runs=runs)


async def load(url: str, dumped: Dump, file_of: Callable[[str], Path]) -> None:
    """All or nothing, into a database that Longshift has never used. The next `open_store` brings it up to date."""
    if dumped.revision not in migrations.REVISIONS:
        raise BadInput(f"The backup (schema {dumped.revision[:20]}) is newer than this Longshift. Upgrade Longshift.")
    url = url.replace("+asyncpg://", "://", 1)
    engine = create_async_engine("postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(url, timeout=10))
    try:
        async with _transaction(engine, "READ COMMITTED") as (connection, driver):
            if await driver.fetchval("SELECT to_regclass('longshift_version')"):
                raise BadInput("The database already has Longshift's tables. Restore into a new, empty database.")
            before = await _tables_in(driver)
            await connection.run_sync(migrations.upgrade, None, dumped.revision)
            if dumped.tables.keys() != await _tables_in(driver) - before - {"longshift_version"}:
                raise BadInput("The backup is damaged: its tables are not those of its schema.")
            await _copy_in(driver, dumped, file_of)
    except (OSError, ValueError, asyncpg.PostgresError) as error:
        raise LongshiftError(f"Cannot restore into Postgres: {error}") from None
    finally:
        await engine.dispose()


async def _tables_in(driver: asyncpg.Connection) -> set[str]:
    return {row[0] for row in await driver.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")}


async def _copy_in(driver: asyncpg.Connection, dumped: Dump, file_of: Callable[[str], Path]) -> None:
    for table, columns in dumped.tables.items():
        try:
            await driver.copy_to_table(table, columns=columns, source=file_of(table))
        except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.SyntaxOrAccessError) as error:
            raise BadInput(f"The backup is damaged: its rows do not fit {table} ({error.sqlstate}).") from None
    for table, column, counter in await driver.fetch(_SERIALS, list(dumped.tables)):
        if counter:
            await driver.execute(f'SELECT setval($1::text::regclass, max("{column}")) FROM "{table}"', counter)
