"""What the Managed Agents protocol says of its resources beyond Longshift's own entities: ids, names, archiving."""

import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel, col, delete, select
from sqlmodel.ext.asyncio.session import AsyncSession

from ..ontology.errors import BadInput, NotFound
from .runs import Runs
from .tables import AgentRow, now

_PREFIXES = {
    "environment": "env",
    "session": "sesn",
    "vault": "vlt",
    "vault_credential": "vcrd",
    "memory_store": "memstore",
    "deployment": "depl",
    "deployment_run": "drun",
}


def new_id(kind: str) -> str:
    return f"{_PREFIXES.get(kind, kind)}_{secrets.token_hex(12)}"


class Resource(SQLModel, table=True):
    __tablename__ = "managed_resources"  # pyright: ignore[reportAssignmentType]
    __table_args__ = (sa.Index("ix_managed_resources_type", "type", "number"),)

    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    type: str
    parent_id: str | None = Field(default=None, foreign_key="managed_resources.id", ondelete="CASCADE", index=True)
    body: dict[str, Any] = Field(sa_type=JSONB)
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)
    archived_at: datetime | None = None

    @classmethod
    def new(cls, kind: str, body: dict[str, Any], parent: str | None = None, id: str | None = None) -> "Resource":
        moment = now()
        return cls(
            id=id or new_id(kind),
            type=kind,
            parent_id=parent,
            body=_storable(body),
            created_at=moment,
            updated_at=moment,
        )

    def require_live(self) -> "Resource":
        if self.archived_at:
            raise Archived(self.type, f"The {self.type} {self.id} is archived.")
        return self

    def rewrite(self, body: dict[str, Any]) -> None:
        if body != self.body:
            self.body, self.updated_at = _storable(body), now()


class Missing(NotFound):
    def __init__(self, kind: str, resource_id: str) -> None:
        super().__init__(f"No {kind} {resource_id[:100]!r}.")
        self.kind = kind


class Archived(BadInput):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_nul, (*value, *value.values())))
    return any(map(_holds_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value


def _storable(body: dict[str, Any]) -> dict[str, Any]:
    if _holds_nul(body):
        raise BadInput("The body holds a NUL character.")
    return body


@dataclass(frozen=True)
class Period:
    gt: datetime | None = None
    gte: datetime | None = None
    lt: datetime | None = None
    lte: datetime | None = None

    def conditions(self, column: Any) -> list[Any]:
        bounds = {">": self.gt, ">=": self.gte, "<": self.lt, "<=": self.lte}
        return [column.bool_op(sign)(bound) for sign, bound in bounds.items() if bound]


async def row_in(
    session: AsyncSession, kind: str, resource_id: str, parent: str | None = None, *, lock: bool = False
) -> Resource:
    query = select(Resource).filter_by(type=kind, id=resource_id, **({"parent_id": parent} if parent else {}))
    is_named = f"{resource_id}{parent}".isprintable()
    if is_named and (row := (await session.exec(query.with_for_update() if lock else query)).first()):
        return row
    raise Missing(kind, resource_id)


class Managed:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncSession]:
        async with self._runs.session() as session, session.begin():
            yield session

    async def add(self, kind: str, body: dict[str, Any], parent: str | None = None, id: str | None = None) -> Resource:
        async with self.transaction() as session:
            session.add(row := Resource.new(kind, body, parent, id))
        return row

    async def get(self, kind: str, resource_id: str, parent: str | None = None) -> Resource:
        async with self._runs.session() as session:
            return await row_in(session, kind, resource_id, parent)

    async def live(self, kind: str, resource_id: str) -> Resource:
        return (await self.get(kind, resource_id)).require_live()

    @asynccontextmanager
    async def changing(self, kind: str, resource_id: str) -> AsyncIterator[Resource]:
        """Locked, and saved at the end. Give it a new body with `rewrite`."""
        async with self.transaction() as session:
            yield (await row_in(session, kind, resource_id, lock=True)).require_live()

    async def archive(self, kind: str, resource_id: str) -> Resource:
        async with self.transaction() as session:
            if not (row := await row_in(session, kind, resource_id, lock=True)).archived_at:
                row.archived_at = row.updated_at = now()
        return row

    async def remove(self, kind: str, resource_id: str) -> None:
        """With all whose parent it is."""
        async with self.transaction() as session:
            await row_in(session, kind, resource_id, lock=True)
            await session.exec(delete(Resource).filter_by(id=resource_id))

    async def remove_older(self, kind: str, moment: datetime) -> None:
        async with self.transaction() as session:
            await session.exec(delete(Resource).where(col(Resource.type) == kind, col(Resource.created_at) < moment))

    async def listed(
        self,
        kind: str,
        *conditions: Any,
        limit: int | None = None,
        before: int | None = None,
        archived: bool = False,
        created: Period | None = None,
        parent: str | None = None,
        having: Mapping[str, Any] | None = None,
    ) -> list[Resource]:
        """Newest first. `having` is a part of the body."""
        query = select(Resource).where(
            Resource.type == kind,
            *conditions,
            *(created or Period()).conditions(col(Resource.created_at)),
            *[col(Resource.archived_at).is_(None)] * (not archived),
            *[Resource.parent_id == parent] * (parent is not None),
            *([col(Resource.number) < sa.literal(before, sa.BigInteger)] if before is not None else []),
            *([col(Resource.body).contains(having)] if having else []),
        )
        async with self._runs.session() as session:
            return list(await session.exec(query.order_by(col(Resource.number).desc()).limit(limit)))

    async def agent_versions(self, wanted: Collection[tuple[str, int]]) -> dict[tuple[str, int], AgentRow]:
        query = select(AgentRow).where(sa.tuple_(col(AgentRow.name), col(AgentRow.version)).in_(wanted))
        async with self._runs.session() as session:
            return {(row.name, row.version): row for row in await session.exec(query)}
