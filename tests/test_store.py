"""The event log's promises, on real Postgres."""

import asyncio
import secrets

import asyncpg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from longshift.ontology import events as ev
from longshift.store.dumps import every_table
from longshift.store.log import Position, RunIsOver
from longshift.store.tables import BuildRun


@pytest.fixture
async def store(client):
    return await client.store()


@pytest.fixture
async def run_id(store):
    await store.runs.add(row := BuildRun(id=secrets.token_hex(8), title="", source_agent="test"))
    yield row.id
    await store.runs.delete(row.id)


async def test_the_migrations_make_the_tables(store):
    def differences(connection):
        def is_migrated(name, kind, _parents):
            return not (kind == "table" and name.startswith("knowledge_vectors"))  # These are made on first use.

        options = {"version_table": "longshift_version", "include_name": is_migrated}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, every_table())

    async with store.engine.connect() as connection:
        assert await connection.run_sync(differences) == []


async def test_racing_writers_agree_on_one_winner_and_leave_no_gaps(store, run_id):
    async def append(position, writer):
        notices = [ev.Notice(text=f"{writer}")] * (1 + writer % 3)
        return position, list(await store.log.append(Position(run_id, None, f"p{position}"), *notices))

    async def tail():
        seen = []
        while not writing.done():
            seen += [item.seq async for item in store.log.read(run_id, after=len(seen))]
        return seen

    writing = asyncio.gather(*(append(position, writer) for position in range(30) for writer in range(6)))
    seen, answers = await asyncio.gather(tail(), writing)

    winners = dict(answers)
    assert all(events == winners[position] for position, events in answers)
    assert seen == list(range(1, len(seen) + 1))
    assert [item.seq async for item in store.log.read(run_id)][-1] == sum(map(len, winners.values()))


async def test_nothing_is_appended_after_the_end(store, run_id):
    await store.log.append(Position(run_id, None, "end"), ev.RunEnded(status="Cancelled"))
    with pytest.raises(RunIsOver):
        await store.log.append(Position(run_id, None, "late"), ev.RunRunning())
    assert await store.runs.status(run_id) == "Cancelled"


@pytest.mark.parametrize("statement", ["UPDATE events SET type = 'x'", "DELETE FROM events"])
async def test_events_cannot_be_changed(client, store, run_id, statement):
    await store.log.append(Position(run_id, None, "one"), ev.Notice(text="kept"))
    connection = await asyncpg.connect(client.stack.database_url)
    with pytest.raises(asyncpg.RaiseError, match="append-only"):
        await connection.execute(f"{statement} WHERE run_id = $1", run_id)
    await connection.close()
