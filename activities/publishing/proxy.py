"""Passing requests to a server in a sandbox, through the door that its warden holds for the port."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ..sandbox.warden.orders import door_of, socket_path
from .listener import plain

_PER_CONNECTION = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_UNASKED = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_LARGEST_REWRITTEN = 8 << 20
_PROBE_SECONDS = 5
_UNREACHABLE = (aiohttp.ClientError, OSError)

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


def _passed_on(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    kept = ((name, value) for name, value in headers.items() if name.lower() not in _PER_CONNECTION)
    return CIMultiDict((name, value) for name, value in kept if not name.lower().startswith("sec-websocket-"))


def _address(request: web.BaseRequest) -> URL:
    return URL(f"http://localhost{request.rel_url.raw_path_qs}", encoded=True)


class Proxy:
    """`rewrite` changes each HTML page on its way out."""

    def __init__(self, sandbox: Path, port: int, rewrite: Callable[[bytes], bytes] | None = None) -> None:
        self._sandbox, self._port, self._rewrite = sandbox, port, rewrite

    async def status_of_root(self) -> int | None:
        """None if nothing answers."""
        with suppress(*_UNREACHABLE):
            async with asyncio.timeout(_PROBE_SECONDS), self._session() as session:
                return (await session.get(f"http://localhost:{self._port}/", allow_redirects=False)).status
        return None

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
        try:
            async with self._session() as session:
                return await (self._join(session, request) if is_websocket else self._relay(session, request))
        except _UNREACHABLE:
            if request.writer.output_size and request.transport:  # Half an answer must not look whole.
                request.transport.abort()
            return plain(502, f"The server on port {self._port} does not answer.")

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        with socket_path(self._sandbox, door_of(self._port)) as path:
            async with aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(path),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=_UNASKED,
                timeout=aiohttp.ClientTimeout(),  # A stream lasts for as long as its visitor stays.
            ) as session:
                yield session

    async def _relay(self, session: aiohttp.ClientSession, request: web.BaseRequest) -> web.StreamResponse:
        headers, body = _passed_on(request.headers), request.content if request.body_exists else None
        if self._rewrite:
            headers.popall("Accept-Encoding", None)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        got = await session.request(
            request.method, _address(request), headers=headers, data=body, allow_redirects=False
        )
        response, start = web.StreamResponse(status=got.status, headers=_passed_on(got.headers)), b""
        is_page = got.content_type == "text/html" and "Content-Encoding" not in got.headers
        if self._rewrite and is_page and request.method != "HEAD" and got.status not in (204, 206, 304):
            try:
                start = await got.content.readexactly(_LARGEST_REWRITTEN)
            except asyncio.IncompleteReadError as whole:
                start = whole.partial
            start, response.content_length = self._rewrite(start), None
        await response.prepare(request)
        if start:
            await response.write(start)
        async for chunk in got.content.iter_any():
            await response.write(chunk)
        return response

    async def _join(self, session: aiohttp.ClientSession, request: web.BaseRequest) -> web.StreamResponse:
        offered = request.headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
        async with session.ws_connect(_address(request), headers=_passed_on(request.headers), protocols=offered) as far:
            near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else ())
            await near.prepare(request)
            await asyncio.gather(_pour(near, far), _pour(far, near))
        return near


async def _pour(source: Socket, sink: Socket) -> None:
    with suppress(*_UNREACHABLE):
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    await sink.close()
