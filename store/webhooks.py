"""Webhook targets and their outbox. A delivery is queued in the transaction that logs its event, so none is lost."""

import base64
import secrets
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import asyncpg
import sqlalchemy as sa
from sqlmodel import Field, SQLModel, col, delete, func, select, update

from ..ontology.errors import Conflict, NotFound
from ..ontology.webhooks import PING, AddedTarget, Attempt, Delivery, NewTarget, Target, Topic
from .notices import Hear, Notices
from .runs import Runs
from .sealing import Sealer
from .tables import json_column, now

_CHANNEL = "longshift_webhooks"
_MOST_TARGETS = 100
_ATTEMPTS_KEPT = 30

_ENQUEUE = f"""
WITH queued AS (
    INSERT INTO webhook_deliveries
        (id, target_id, type, run_id, seq, status, tries, attempts, next_attempt_at, created_at)
    SELECT 'msg_' || replace(gen_random_uuid()::text, '-', ''), t.id, $3::text, r.id, $2, 'pending', 0, '[]', now(), $4
    FROM webhook_targets t, build_runs r LEFT JOIN projects p ON p.id = r.project_id
    WHERE r.id = $1 AND t.events::jsonb ? $3::text
        AND (t.project IS NULL OR t.project = coalesce(p.name, r.options ->> 'project'))
    FOR KEY SHARE OF t  -- A target that is being removed is skipped, rather than failing the append.
    RETURNING 1
)
SELECT pg_notify('{_CHANNEL}', '') FROM queued LIMIT 1
"""

# A claim only moves the next attempt into the future. If its worker dies, the delivery falls due again.
_CLAIM = """
UPDATE webhook_deliveries d SET tries = tries + 1, next_attempt_at = now() + $2::interval
FROM webhook_targets t, LATERAL (
    SELECT id FROM webhook_deliveries WHERE target_id = t.id AND next_attempt_at <= now()
    ORDER BY next_attempt_at, number LIMIT 1 FOR UPDATE SKIP LOCKED
) due
WHERE d.id = due.id AND t.id <> ALL($1)
RETURNING d.id, d.target_id, d.type, d.run_id, d.seq, d.created_at, d.tries, t.sealed_url, t.sealed_secret
"""


class TargetRow(SQLModel, table=True):
    __tablename__ = "webhook_targets"  # pyright: ignore[reportAssignmentType]

    id: str = Field(primary_key=True)
    origin: str
    events: list[str] = json_column(required=True)
    project: str | None = None
    description: str | None = None
    sealed_url: str
    sealed_secret: str
    created_at: datetime = Field(default_factory=now)


class DeliveryRow(SQLModel, table=True):
    """It names its event, which stays in the log alone."""

    __tablename__ = "webhook_deliveries"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (
        sa.Index("ix_webhook_deliveries_log", "target_id", "number"),
        sa.Index(
            "ix_webhook_deliveries_due",
            *("target_id", "next_attempt_at"),
            postgresql_where=sa.text("next_attempt_at IS NOT NULL"),
        ),
    )

    number: int | None = Field(default=None, primary_key=True, sa_type=sa.BigInteger)
    id: str = Field(unique=True)
    target_id: str = Field(foreign_key="webhook_targets.id", ondelete="CASCADE")
    type: str
    run_id: str | None = Field(default=None, foreign_key="build_runs.id", ondelete="CASCADE", index=True)
    seq: int | None = Field(default=None, sa_type=sa.BigInteger)
    status: str = "pending"
    tries: int = 0  # Begun since it was last queued.
    attempts: list[dict[str, Any]] = json_column(required=True)
    next_attempt_at: datetime | None = None
    created_at: datetime = Field(default_factory=now)


class Claim(NamedTuple):
    id: str
    target_id: str
    type: str
    run_id: str | None
    seq: int | None
    created_at: datetime
    tries: int
    sealed_url: str
    sealed_secret: str


async def enqueue(connection: Any, run: str, seq: int, topic: Topic, at: datetime) -> None:
    await connection.execute(_ENQUEUE, run, seq, topic, at)


def _no_target(target: str) -> NotFound:
    return NotFound(f"No webhook {target!r}. `longshift webhook list` shows them.")


def _view(row: DeliveryRow) -> Delivery:
    return Delivery.model_validate(row, from_attributes=True)


class Webhooks:
    def __init__(self, runs: Runs, pool: asyncpg.Pool, sealer: Sealer, notices: Notices) -> None:
        self._runs, self._pool, self._sealer, self._notices = runs, pool, sealer, notices

    async def add(self, new: NewTarget, origin: str) -> AddedTarget:
        """With its secret, which is not shown again."""
        secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        row = TargetRow(
            id=f"wh_{secrets.token_hex(6)}",
            origin=origin,
            sealed_url=self._sealer.encrypt(new.url),
            sealed_secret=self._sealer.encrypt(secret),
            **new.model_dump(exclude={"url"}),
        )
        async with self._runs.session() as session, session.begin():
            if (await session.exec(select(func.count()).select_from(TargetRow))).one() >= _MOST_TARGETS:
                raise Conflict(f"There are {_MOST_TARGETS} webhooks already. Remove one first.")
            session.add(row)
        return AddedTarget(**dict(row), secret=secret)

    async def targets(self) -> list[Target]:
        async with self._runs.session() as session:
            return [Target(**dict(row)) for row in await session.exec(select(TargetRow).order_by("created_at"))]

    async def target(self, target: str) -> Target:
        if found := next((known for known in await self.targets() if known.id == target), None):
            return found
        raise _no_target(target)

    async def remove(self, target: str) -> None:
        await self.target(target)
        async with self._runs.session() as session, session.begin():
            await session.exec(delete(TargetRow).filter_by(id=target))

    async def deliveries(self, target: str, limit: int, before: int | None = None) -> list[Delivery]:
        """Newest first."""
        await self.target(target)
        query = select(DeliveryRow).filter_by(target_id=target).order_by(col(DeliveryRow.number).desc()).limit(limit)
        async with self._runs.session() as session:
            rows = await session.exec(query if before is None else query.where(col(DeliveryRow.number) < before))
            return [_view(row) for row in rows]

    async def ping(self, target: str) -> Delivery:
        row = DeliveryRow(id=f"msg_{secrets.token_hex(16)}", target_id=target, type=PING, attempts=[])
        async with self._runs.session() as session, session.begin():
            if not (target.isprintable() and await session.get(TargetRow, target, with_for_update={"read": True})):
                raise _no_target(target)
            session.add(row)
            await session.flush()
            return await self._queue(session, target, row.id)

    async def redeliver(self, target: str, delivery: str) -> Delivery:
        """Now, under the same id, and with all its retries anew."""
        await self.target(target)
        async with self._runs.session() as session, session.begin():
            return await self._queue(session, target, delivery)

    async def _queue(self, session: Any, target: str, delivery: str) -> Delivery:
        change = update(DeliveryRow).filter_by(id=delivery, target_id=target).returning(DeliveryRow)
        change = change.values(status="pending", tries=0, next_attempt_at=func.now())
        if not (delivery.isprintable() and (row := await session.scalar(change))):
            raise NotFound(f"Webhook {target} has no delivery {delivery!r}.")
        await session.exec(select(func.pg_notify(_CHANNEL, "")))
        return _view(row)

    async def listen(self, hear: Hear) -> None:
        """Hear when a delivery is queued."""
        await self._notices.listen(_CHANNEL, hear)

    async def claim(self, but_not: list[str], lease: timedelta) -> list[Claim]:
        """The delivery that has been due longest, of each target but these."""
        return [Claim(*row) for row in await self._pool.fetch(_CLAIM, but_not, lease)]

    async def next_due(self, but_not: list[str]) -> timedelta | None:
        return await self._pool.fetchval(
            "SELECT min(next_attempt_at) - now() FROM webhook_deliveries"
            " WHERE next_attempt_at IS NOT NULL AND target_id <> ALL($1)",
            but_not,
        )

    async def record(self, claim: Claim, attempt: Attempt, retry_in: timedelta | None) -> None:
        async with self._runs.session() as session, session.begin():
            if not (row := await session.scalar(select(DeliveryRow).filter_by(id=claim.id).with_for_update())):
                return  # Its target or its run was removed.
            row.attempts = [*row.attempts, attempt.model_dump(mode="json")][-_ATTEMPTS_KEPT:]
            if attempt.error is None and row.tries:
                row.status, row.next_attempt_at = "delivered", None
            elif row.tries == claim.tries and row.status == "pending":  # Or else a later claim decides.
                row.status = "pending" if retry_in else "failed"
                # By the database's clock, which is the one that claims go by.
                row.next_attempt_at = (await session.exec(select(func.now()))).one() + retry_in if retry_in else None
