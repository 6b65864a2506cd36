"""Which run each `Idempotency-Key` stands for."""

from datetime import datetime, timedelta

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Field, SQLModel, col, delete, update

from .runs import Runs
from .tables import now

_KEPT_FOR = timedelta(days=30)


class IdempotencyRecord(SQLModel, table=True):
    __tablename__ = "idempotency_records"  # pyright: ignore[reportAssignmentType]

    caller: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    request_digest: str
    run_id: str  # No foreign key: a repeat must not start anew a run that was deleted.
    is_started: bool = False
    created_at: datetime = Field(default_factory=now, index=True)


class Idempotency:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def find(self, caller: str, key: str) -> IdempotencyRecord | None:
        async with self._runs.session() as session:
            return await session.get(IdempotencyRecord, (caller, key))

    async def claim(self, record: IdempotencyRecord) -> IdempotencyRecord:
        """The first record under its key, which may be that of a request made at the same moment."""
        async with self._runs.session() as session, session.begin():
            await session.exec(delete(IdempotencyRecord).where(col(IdempotencyRecord.created_at) < now() - _KEPT_FOR))
            await session.exec(insert(IdempotencyRecord).values(dict(record)).on_conflict_do_nothing())
            return await session.get_one(IdempotencyRecord, (record.caller, record.key))

    async def mark_started(self, record: IdempotencyRecord) -> None:
        async with self._runs.session() as session, session.begin():
            this = update(IdempotencyRecord).filter_by(caller=record.caller, key=record.key)
            await session.exec(this.values(is_started=True))
