"""What every request passes before any route sees it: its Host, its Origin, its token and its body."""

import codecs
import hmac
import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...ontology.saved import Token
from ...store.database import OUTAGES
from ...store.tokens import OWNER, digest_of
from ..client import Longshift
from .problems import answer_to, is_managed

LARGEST_BODY = 4 * 2**20
_NEEDS_NO_TOKEN = re.compile(
    r"(GET|HEAD) (/|/healthz|/favicon\.ico|/studio/.*|/preview/.*)|POST /api/sign-in", re.DOTALL
)
_HEADERS = {"x-content-type-options": "nosniff", "referrer-policy": "no-referrer", "cache-control": "no-store"}


def secret_in(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    return request.headers.get("x-api-key", "") if is_managed(request) else ""


def unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def is_own_host(header: str, names: Collection[str | None]) -> bool:
    """Another site can point a name of its own at this server, but it cannot be served from our address."""
    with suppress(ValueError):
        name = urlsplit(f"//{header}").hostname or ""
        return "@" not in header and (name in names or bool(ip_address(name)))
    return False


class Guard:
    def __init__(self, app: ASGIApp, client: Longshift, host: str) -> None:
        self._app, self._client = app, client
        self._owners_secret = client.stack.api.token.encode()
        self._public = urlsplit(client.settings.public_url or "")
        self._names = {"localhost", host.lower(), self._public.hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        try:
            self._check_address(request)
            if not _NEEDS_NO_TOKEN.fullmatch(f"{request.method} {scope['path']}"):
                request.state.token = await self._token_of(request)
            unread = [{"type": "http.request", "body": await _json_body(request)}]
        except ClientDisconnect:
            return None
        except (HTTPException, *OUTAGES) as error:
            return await (await answer_to(request, error))(scope, receive, send_with_headers)

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send_with_headers)

    def _check_address(self, request: Request) -> None:
        path, host, origin = request.scope["path"], request.headers.get("host", ""), request.headers.get("origin")
        if "\0" in path or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a NUL character.")
        if path != "/healthz" and not is_own_host(host, self._names):
            raise HTTPException(403, "This server does not go by that Host. If it should, set public_url.")
        ours = (None, f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}")
        if origin not in ours and not path.startswith("/preview/"):  # A previewed page has no origin.
            raise HTTPException(403, "Requests from other sites are refused.")

    async def _token_of(self, request: Request) -> Token:
        if not (secret := secret_in(request)):
            raise unauthorized("Send `Authorization: Bearer TOKEN`. `longshift status --json` has one, as apiToken.")
        if hmac.compare_digest(secret.encode(), self._owners_secret):
            return OWNER
        if token := await (await self._client.store()).tokens.find(digest_of(secret)):
            return token
        raise unauthorized("The token is unknown, revoked or expired.")


async def _json_body(request: Request) -> bytes:
    """Every body is JSON, whatever its sender calls it, and holds nothing that cannot be stored."""
    too_large, body = HTTPException(413, f"The body is over {LARGEST_BODY:,} bytes."), bytearray()
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise too_large
    if text := bytes(body).removeprefix(codecs.BOM_UTF8):
        try:
            from_json(text, allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from None
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    return text
