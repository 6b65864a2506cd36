"""Who is calling: tokens, and signing a browser in."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field

from ...activities.models.slots import Slots
from ...ontology.base import Public
from ...ontology.errors import BadInput
from ...ontology.operators import Label
from ...ontology.saved import ProjectNames, Sent, Token
from .context import CHANGES_NOTHING, Admin, Client, Stored, Who
from .guard import secret_in, unauthorized
from .paging import Page, Paging

router = APIRouter(prefix="/api", tags=["Tokens"])
public = APIRouter(prefix="/api", tags=["Tokens"])


class Me(Token):
    version: str
    temporal_ui_url: str | None
    default_model: str | None


class TokenWish(Sent):
    name: Label
    read_only: bool = False
    projects: ProjectNames | None = None
    days: Annotated[int, Field(ge=1, le=36500)] | None = None


class Secret(Public):
    token: str


class IssuedToken(Token, Secret):
    pass


@router.get("/me")
async def get_me(who: Who, client: Client, store: Stored) -> Me:
    model = None
    with suppress(BadInput):
        _, model = Slots((await store.library.read()).defaults.over(client.settings)).place(None, None)
    return Me(
        **dict(who), version=version("longshift"), temporal_ui_url=client.stack.temporal_ui_url, default_model=model
    )


@public.post("/sign-in")
async def sign_in(request: Request, store: Stored) -> Secret:
    """Exchanges the code from `longshift open`, sent as the bearer token, for a token."""
    if token := await store.tokens.exchange(secret_in(request)):
        return Secret(token=token)
    raise unauthorized("The link is used or expired. Run `longshift open` again.")


@router.delete("/sign-in", status_code=204, openapi_extra=CHANGES_NOTHING)
async def sign_out(who: Who, store: Stored) -> None:
    await store.tokens.end_session(who.name)


@router.get("/tokens")
async def list_tokens(_: Admin, store: Stored, paging: Paging) -> Page[Token]:
    return paging.of(await store.tokens.listed())


@router.post("/tokens", status_code=201)
async def create_token(wish: TokenWish, admin: Admin, store: Stored) -> IssuedToken:
    """It does not outlast the token that makes it. Its secret is shown only here."""
    ends = [admin.expires_at, wish.days and datetime.now(UTC) + timedelta(days=wish.days)]
    token = Token(**dict(wish), expires_at=min(filter(None, ends), default=None))
    return IssuedToken(**dict(token), token=await store.tokens.issue(token))


@router.delete("/tokens/{name:path}", status_code=204)
async def revoke_token(name: str, _: Admin, store: Stored) -> None:
    await store.tokens.revoke(name)
