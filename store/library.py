"""What operators add to the library while the stack runs: roles, prompts and the defaults of runs."""

from datetime import datetime
from typing import Any, NamedTuple

import asyncpg
import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlalchemy.exc import IntegrityError
from sqlmodel import Field, SQLModel, col, delete, select

from ..composition.defaults import RunDefaults
from ..composition.library import Role
from ..ontology.errors import BadInput, Conflict, NotFound
from ..ontology.saved import Prompt, PromptText
from .runs import Runs
from .tables import json_column, now

# One trip, since every run's admission reads it.
_READ = """
SELECT name, definition::text, prompt_id, (SELECT content FROM prompts WHERE id = prompt_id) FROM saved_roles
UNION ALL SELECT NULL, json_object_agg("Key", "Value"::json)::text, NULL, NULL FROM "SystemSettings"
"""


class PromptRow(SQLModel, table=True):
    __tablename__ = "prompts"  # pyright: ignore[reportAssignmentType]

    id: int | None = Field(default=None, primary_key=True)
    name: str
    description: str
    content: str
    updated_at: datetime


class RoleRow(SQLModel, table=True):
    __tablename__ = "saved_roles"  # pyright: ignore[reportAssignmentType]

    name: str = Field(primary_key=True)
    definition: dict[str, Any] = json_column(required=True)
    prompt_id: int | None = Field(default=None, foreign_key="prompts.id")


class SettingRow(SQLModel, table=True):
    __tablename__ = "SystemSettings"  # pyright: ignore[reportAssignmentType]

    key: str = Field(sa_column=sa.Column("Key", sa.String, primary_key=True))
    value: str = Field(sa_column=sa.Column("Value", sa.String, nullable=False))  # As JSON.
    description: str | None = Field(sa_column=sa.Column("Description", sa.String))
    group: str = Field(default="General", sa_column=sa.Column("Group", sa.String, nullable=False))


class Saved(NamedTuple):
    roles: dict[str, Role]
    prompt_ids: dict[str, int | None]  # By role.
    defaults: RunDefaults


def _prompt(row: PromptRow | None, prompt_id: int | None = None) -> Prompt:
    if row is None:
        raise NotFound(f"No prompt has the id {prompt_id}.")
    return Prompt.model_validate(dict(row))


class SavedLibrary:
    def __init__(self, runs: Runs, pool: asyncpg.Pool) -> None:
        self._runs, self._pool = runs, pool

    async def read(self) -> Saved:
        roles, prompt_ids, defaults = {}, {}, RunDefaults()
        for name, text, prompt_id, prompt in await self._pool.fetch(_READ):
            if name:
                roles[name] = Role.model_validate(from_json(text) | ({"system_prompt": prompt} if prompt_id else {}))
                prompt_ids[name] = prompt_id
            elif text:
                defaults = RunDefaults.model_validate_json(text)
        return Saved(roles, prompt_ids, defaults)

    async def set_defaults(self, defaults: RunDefaults) -> None:
        async with self._runs.session() as session, session.begin():
            await (await session.connection()).exec_driver_sql('LOCK "SystemSettings" IN EXCLUSIVE MODE')
            await session.exec(delete(SettingRow))
            session.add_all(
                SettingRow(
                    key=key, value=to_json(value).decode(), description=RunDefaults.model_fields[key].description
                )
                for key, value in defaults
                if value is not None
            )

    async def set_role(self, name: str, role: Role, prompt_id: int | None) -> None:
        try:
            await self._pool.execute(
                "INSERT INTO saved_roles (name, definition, prompt_id) VALUES ($1, $2, $3)"
                " ON CONFLICT (name) DO UPDATE SET definition = $2, prompt_id = $3",
                *(name, role.model_dump_json(), prompt_id),
            )
        except asyncpg.ForeignKeyViolationError:
            raise BadInput(f"promptId: no prompt has the id {prompt_id}.") from None

    async def remove_role(self, name: str) -> None:
        if not await self._pool.fetchval("DELETE FROM saved_roles WHERE name = $1 RETURNING name", name):
            raise NotFound(f"No saved role {name!r}.")

    async def prompts(self, offset: int, limit: int) -> list[Prompt]:
        async with self._runs.session() as session:
            query = select(PromptRow).order_by(col(PromptRow.id)).offset(offset).limit(limit)
            return list(map(_prompt, await session.exec(query)))

    async def prompt(self, prompt_id: int) -> Prompt:
        async with self._runs.session() as session:
            return _prompt(await session.get(PromptRow, prompt_id), prompt_id)

    async def add_prompt(self, text: PromptText) -> Prompt:
        async with self._runs.session() as session, session.begin():
            session.add(row := PromptRow(**dict(text), updated_at=now()))
        return _prompt(row)

    async def change_prompt(self, prompt_id: int, text: PromptText) -> Prompt:
        async with self._runs.session() as session, session.begin():
            row = await session.get(PromptRow, prompt_id, with_for_update=True)
            return _prompt(row and row.sqlmodel_update(dict(text, updated_at=now())), prompt_id)

    async def remove_prompt(self, prompt_id: int) -> None:
        await self.prompt(prompt_id)
        try:
            async with self._runs.session() as session, session.begin():
                await session.exec(delete(PromptRow).filter_by(id=prompt_id))
        except IntegrityError:
            raise Conflict("A role uses this prompt. Change the role first.") from None
