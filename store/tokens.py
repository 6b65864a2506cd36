"""API tokens. Only their digests are kept."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlmodel import Field, SQLModel, col, delete, select

from ..ontology.errors import Conflict, NotFound
from ..ontology.saved import Token
from .runs import Runs
from .tables import json_column, now

OWNER = Token(name="owner")  # The home's own, which is in no table.
_CODE_LASTS = timedelta(minutes=5)
_SESSION_LASTS = timedelta(days=30)


class TokenRow(SQLModel, table=True):
    __tablename__ = "api_tokens"  # pyright: ignore[reportAssignmentType]

    name: str = Field(primary_key=True)
    digest: str = Field(unique=True)
    read_only: bool
    projects: list[str] | None = json_column()
    expires_at: datetime | None = None
    is_code: bool = False  # Good for nothing but being exchanged, once, for a browser's token.
    is_session: bool = False


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _new_secret() -> str:
    return f"ls_{secrets.token_urlsafe(32)}"


def _is_valid(digest: str, *, is_code: bool) -> list[Any]:
    unexpired = col(TokenRow.expires_at).is_(None) | (col(TokenRow.expires_at) > now())
    return [TokenRow.digest == digest, TokenRow.is_code == is_code, unexpired]


class Tokens:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def issue(self, token: Token, *, is_code: bool = False) -> str:
        """The secret, which cannot be read again."""
        secret, taken = _new_secret(), Conflict(f"A token is already called {token.name!r}.")
        if token.name == OWNER.name:
            raise taken
        try:
            async with self._runs.session() as session, session.begin():
                await session.exec(delete(TokenRow).where(col(TokenRow.expires_at) < now()))
                session.add(TokenRow(**dict(token), is_code=is_code, is_session=is_code, digest=digest_of(secret)))
        except IntegrityError:
            raise taken from None
        return secret

    async def issue_code(self, user: str) -> str:
        """For a link, which browsers remember and other users can see among a program's arguments."""
        token = Token(name=f"{user}@studio-{secrets.token_hex(3)}", expires_at=now() + _CODE_LASTS)
        return await self.issue(token, is_code=True)

    async def exchange(self, code: str) -> str | None:
        async with self._runs.session() as session, session.begin():
            query = select(TokenRow).where(*_is_valid(digest_of(code), is_code=True)).with_for_update()
            if not (row := (await session.exec(query)).first()):
                return None
            row.digest, row.is_code, row.expires_at = digest_of(secret := _new_secret()), False, now() + _SESSION_LASTS
        return secret

    async def find(self, digest: str) -> Token | None:
        async with self._runs.session() as session:
            row = (await session.exec(select(TokenRow).where(*_is_valid(digest, is_code=False)))).first()
        return row and Token.model_validate(dict(row))

    async def listed(self) -> list[Token]:
        async with self._runs.session() as session:
            rows = await session.exec(select(TokenRow).filter_by(is_code=False).order_by(TokenRow.name))
            return [Token.model_validate(dict(row)) for row in rows]

    async def revoke(self, name: str) -> None:
        if not (name.isprintable() and await self._delete(name=name)):
            raise NotFound(f"No token {name!r}. `longshift token list` shows them.")

    async def end_session(self, name: str) -> None:
        """A token that was pasted into a browser may have other uses, so it stays."""
        await self._delete(name=name, is_session=True)

    async def _delete(self, **key: object) -> int:
        async with self._runs.session() as session, session.begin():
            return (await session.exec(delete(TokenRow).filter_by(**key))).rowcount
