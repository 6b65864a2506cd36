"""Vaults, roles and agent versions."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

import asyncpg
from sqlmodel import col, delete, select
from sqlmodel.ext.asyncio.session import AsyncSession

from ..ontology.access import AgentVersion, CredentialEntry, Role
from ..ontology.credentials import ANY_HEADER, SECRET, Credential, origin
from ..ontology.errors import BadInput, LongshiftError
from .runs import Runs
from .sealing import Sealer
from .tables import AgentRow, CredentialRow, RoleBinding

_SECRET_LENGTHS = range(8, 8193)  # A shorter one would be blanked out of innocent text.
_PIN = """
WITH given AS (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) AS g (name, digest, definition)),
added AS (
    INSERT INTO agents (name, version, digest, definition, created_at)
    SELECT name, coalesce((SELECT max(version) FROM agents a WHERE a.name = g.name), 0) + 1,
        digest, definition::json, now()
    FROM given g WHERE NOT EXISTS (SELECT FROM agents a WHERE (a.name, a.digest) = (g.name, g.digest))
    ON CONFLICT DO NOTHING RETURNING name, version
)
SELECT name, version FROM added UNION ALL SELECT name, version FROM agents JOIN given USING (name, digest)
"""


class Access:
    def __init__(self, runs: Runs, pool: asyncpg.Pool, sealer: Sealer) -> None:
        self._runs, self._pool, self._sealer = runs, pool, sealer

    async def pin_agents(self, definitions: Mapping[str, dict[str, Any]]) -> dict[str, int]:
        """Each agent's version. A definition that was never seen gets the next number, and none is ever changed."""
        texts = [json.dumps(definition, sort_keys=True) for definition in definitions.values()]
        digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        while len(rows := await self._pool.fetch(_PIN, list(definitions), digests, texts)) < len(definitions):
            pass  # Another run took a number just then.
        return {row["name"]: row["version"] for row in rows}

    async def agents(self, name: str | None = None) -> list[AgentVersion]:
        query = select(AgentRow).where(*[AgentRow.name == name] * bool(name))
        async with self._runs.session() as session:
            rows = await session.exec(query.order_by(col(AgentRow.name), col(AgentRow.version)))
            return [AgentVersion.model_validate(row, from_attributes=True) for row in rows]

    async def roles(self) -> list[Role]:
        rows = await self._pool.fetch("SELECT row_to_json(r) FROM role_bindings r ORDER BY name")
        return [Role.model_validate_json(row[0]) for row in rows]

    async def set_role(self, role: Role) -> None:
        for vault in set(role.vaults) - {entry.vault for entry in await self.entries()}:
            raise BadInput(f"No vault {vault!r}. `longshift vault set` makes one.")
        async with self._runs.session() as session, session.begin():
            await session.merge(RoleBinding(**role.model_dump(by_alias=False)))

    async def remove_role(self, name: str) -> None:
        async with self._runs.session() as session, session.begin():
            await _delete(session, RoleBinding, f"role {name!r}", name=name)

    async def entries(self) -> list[CredentialEntry]:
        async with self._runs.session() as session:
            rows = await session.exec(select(CredentialRow).order_by(CredentialRow.vault, CredentialRow.name))
            return [CredentialEntry.model_validate(row, from_attributes=True) for row in rows]

    async def set_credential(self, entry: CredentialEntry, secret: str) -> None:
        async with self._runs.session() as session, session.begin():
            await session.merge(self.sealed(entry, secret))

    def sealed(self, entry: CredentialEntry, secret: str) -> CredentialRow:
        if len(secret) not in _SECRET_LENGTHS or not (secret.isascii() and secret.isprintable()):
            raise BadInput(f"A secret is one line of {_SECRET_LENGTHS[0]} to {_SECRET_LENGTHS[-1]} ASCII characters.")
        if SECRET not in entry.template:
            raise BadInput(f"The header needs {SECRET} where the secret goes, as in 'X-Api-Key: {SECRET}'.")
        if entry.header == ANY_HEADER and not entry.variable:
            raise BadInput(f"The header {ANY_HEADER} needs a variable, whose placeholder the secret replaces.")
        try:
            list(map(origin, entry.hosts))
        except ValueError as error:
            raise BadInput(str(error)) from None
        return CredentialRow(**entry.model_dump(by_alias=False), sealed_secret=self._sealer.encrypt(secret))

    async def remove_credential(self, vault: str, name: str) -> None:
        async with self._runs.session() as session, session.begin():
            await _delete(session, CredentialRow, f"credential {name!r} in vault {vault!r}", vault=vault, name=name)

    async def credentials(self, vaults: Collection[str]) -> dict[str, Credential]:
        """By VAULT/NAME. Read afresh for each use, so that a change reaches the runs that are open."""
        if not vaults:
            return {}
        query = select(CredentialRow).where(col(CredentialRow.vault).in_(vaults))
        async with self._runs.session() as session:
            rows = await session.exec(query.order_by(CredentialRow.vault, CredentialRow.name))
            return {
                f"{row.vault}/{row.name}": Credential(
                    *(tuple(row.hosts), row.header, row.template, row.variable),
                    secret=self._sealer.decrypt(row.sealed_secret),
                    mcp_url=row.mcp_url,
                )
                for row in rows
            }

    async def credential(self, reference: str) -> Credential:
        if found := (await self.credentials([reference.partition("/")[0]])).get(reference):
            return found
        raise LongshiftError(f"No credential {reference!r}. `longshift vault list` shows them as VAULT/NAME.")


async def _delete(session: AsyncSession, table: type[RoleBinding | CredentialRow], what: str, **key: str) -> None:
    if not (all(map(str.isprintable, key.values())) and (await session.exec(delete(table).filter_by(**key))).rowcount):
        raise BadInput(f"There is no {what}.")
