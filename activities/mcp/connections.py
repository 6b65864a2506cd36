"""Connections to MCP servers. Each run has its own, so that no state of a server passes from one run to another."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ...ontology.content import one_line
from ...ontology.credentials import Credential, Scrubber, headers_for, headers_for_server
from ...ontology.extensions import McpServer, McpTool
from ...settings import Settings
from ...store.database import Store

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

    from ..services import PinnedRun

_START_SECONDS = 120  # `npx` and `uvx` may have to fetch it.
_IDLE_SECONDS = 900
_MOST_PAGES = 100

T = TypeVar("T")


class Unavailable(Exception):
    pass


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Connection:
    """The SDK must be entered and left by one task, so a task of its own holds it open."""

    def __init__(
        self, name: str, server: McpServer, credentials: dict[str, Credential], folder: Path, workspace: Path
    ) -> None:
        self._name, self.server, self.credentials = name, server, credentials
        self._folder, self._workspace = folder, workspace
        self.scrubber = Scrubber(credentials.values())
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._calls, self._used_at, self._last_words = 0, time.monotonic(), b""
        self._closing = asyncio.Event()
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return not (self._holder.done() or self._closing.is_set())

    async def ready(self) -> Client:
        await asyncio.wait([self._client, self._holder], timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if self._client.done():
            return self._client.result()
        cause = self._holder.result() if self._holder.done() else f"no answer in {_START_SECONDS} s"
        self._holder.cancel()
        raise self._unavailable(cause)

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=10)

    async def tools(self) -> list[McpTool]:
        from mcp import MCPError

        client, cursor, listed = await self.ready(), None, []
        for _ in range(_MOST_PAGES):
            try:
                page = await self._asking(asyncio.wait_for(client.list_tools(cursor=cursor), _START_SECONDS))
            except MCPError as error:
                raise self._unavailable(error) from None
            listed += page.tools
            if not (cursor := page.next_cursor):
                break
        return [
            McpTool(
                server=self._name,
                remote_name=tool.name,
                description=self.scrubber.text(tool.description or ""),
                input_schema=tool.input_schema,
                read_only=bool(tool.annotations and tool.annotations.read_only_hint),
                idempotent=bool(tool.annotations and tool.annotations.idempotent_hint),
            )
            for tool in listed
        ]

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        from mcp import MCPError
        from mcp.types import CallToolResult, TextContent

        try:
            return await self._asking((await self.ready()).call_tool(tool, arguments))
        except MCPError as error:
            return CallToolResult(content=[TextContent(text=error.message)], is_error=True)

    async def _asking(self, request: Awaitable[T]) -> T:
        """Raises MCPError only where the server itself said no."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT

        self._calls += 1
        try:
            return await request
        except Exception as error:
            if isinstance(error, MCPError) and error.code not in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
                raise
            self._closing.set()
            raise self._unavailable(_root_cause(error)) from None
        finally:
            self._calls, self._used_at = self._calls - 1, time.monotonic()

    def _unavailable(self, cause: object) -> Unavailable:
        said = self.scrubber.whole(self._last_words).decode(errors="replace").strip().rpartition("\n")[2]
        text = f"The MCP server {self._name} failed ({cause or type(cause).__name__}){f': {said}' * bool(said)}"
        return Unavailable(f"{one_line(self.scrubber.text(text), 600)}.")

    async def _hold(self) -> BaseException | None:
        from mcp import Client

        try:
            async with self._transport() as transport, Client(transport) as client:
                self._client.set_result(client)
                while not self._closing.is_set() and (self._calls or time.monotonic() - self._used_at < _IDLE_SECONDS):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._closing.wait(), 60)
                self._closing.set()
        except Exception as error:
            return _root_cause(error)
        return None

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self.server
        async with AsyncExitStack() as stack:
            if server.url:
                url = httpx2.URL(server.url)
                headers = headers_for(self.credentials.values(), url.scheme, url.raw_host.decode(), url.port)
                headers |= headers_for_server(self.credentials.values(), server.url)
                http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=15))
                yield streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
                return
            # It may print its secret, so what it says stays in memory.
            readable, writable = os.pipe()
            stack.callback(os.close, readable)
            loop, errors = asyncio.get_running_loop(), stack.enter_context(os.fdopen(writable, "w"))
            loop.add_reader(readable, lambda: self._overhear(os.read(readable, 1 << 16)))
            stack.callback(loop.remove_reader, readable)
            parameters = StdioServerParameters(
                command=str(Path(server.command or "").expanduser()),
                args=[argument.replace("{workspace}", str(self._workspace)) for argument in server.args],
                env=server.env | {variable: credential.secret for variable, credential in self.credentials.items()},
                cwd=self._folder,  # In the workspace, `python -m` or `npx` would run what an agent put there.
            )
            yield stdio_client(parameters, errors)

    def _overhear(self, said: bytes) -> None:
        self._last_words = (self._last_words + said)[-20_000:]


class Connections:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._access = settings, store.access
        self._open: dict[tuple[str, str, tuple[str, ...]], Connection] = {}

    async def connection(self, run: PinnedRun, name: str, vaults: tuple[str, ...]) -> Connection:
        """Raises Unavailable."""
        if not (server := self._settings.mcp_servers.get(name)):
            raise Unavailable(f"This worker's config.toml has no MCP server {name!r}.")
        credentials = await self._access.credentials(vaults if server.url else ())
        credentials |= {
            variable: await self._access.credential(name) for variable, name in server.env_from_vault.items()
        }
        self._open = {key: connection for key, connection in self._open.items() if connection.is_open}
        key = (run.execution, name, vaults if server.url else ())
        if (found := self._open.get(key)) is None or found.credentials != credentials:
            folder = self._settings.folder("runs", run.execution)
            outdated, found = found, Connection(name, server, credentials, folder, run.folder.root)
            self._open[key] = found
            if outdated:
                await outdated.close()
        await found.ready()
        return found

    async def close(self, run: PinnedRun) -> None:
        await asyncio.gather(*(connection.close() for key, connection in self._open.items() if key[0] == run.execution))
