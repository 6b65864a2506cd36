"""Static files, whether recorded or in a live workspace."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from ...ontology.files import Manifest
from ...ontology.pages import content_type, is_hidden
from ...ontology.secret_names import is_secret
from ...store.deployments import VersionRow
from ..services import Services
from ..workspace.snapshots import contents_of
from .listener import plain

# Gets a path and a status. Gives None for anything but a regular file.
Reader = Callable[[str, int], Awaitable[web.StreamResponse | None]]


def headers_for(path: str, content: bytes | Path) -> dict[str, str]:
    return {
        "Content-Type": content_type(path, content),
        "Cache-Control": "no-store",  # Or a browser would go on showing a version that was rolled back.
        "X-Content-Type-Options": "nosniff",
    }


async def serve_files(request: web.BaseRequest, read: Reader) -> web.StreamResponse:
    if request.method not in ("GET", "HEAD"):
        return plain(405, "These are static files.")
    path = "/".join(filter(None, request.path.split("/")))
    if not (is_hidden(path) or is_secret(path)) and path.isprintable():
        index, wants_folder = f"{path}/index.html".lstrip("/"), request.path.endswith("/")
        for name in [index] if wants_folder else [path, f"{path}.html"]:
            if (found := await read(name, 200)) is not None:
                return found
        if not wants_folder and await read(index, 200) is not None:  # Its relative links need the slash.
            query = request.rel_url.raw_query_string
            return web.Response(status=302, headers={"Location": f"/{quote(path)}/{'?' * bool(query)}{query}"})
    own = await read("404.html", 404)
    return plain(404, "Not found.") if own is None else own


class Site:
    """A version that is served straight from its recorded files."""

    def __init__(self, services: Services, version: VersionRow) -> None:
        self._services, self.version = services, version
        self._files: Manifest | None = None

    async def start(self) -> None:
        files = await self._services.snapshots.manifest(self.version.snapshot)
        await self._services.store.blobs.fetch_all(contents_of(files.values()))
        self._files = files

    async def ended(self) -> str:
        """It never does."""
        return await asyncio.Future()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        return plain(503, "This site is starting.") if self._files is None else await serve_files(request, self._read)

    async def _read(self, path: str, status: int) -> web.StreamResponse | None:
        if (entry := (self._files or {}).get(path)) and entry.kind == "file":
            file = self._services.store.blobs.path(entry.content)
            return web.FileResponse(file, status=status, headers=await asyncio.to_thread(headers_for, path, file))
        return None
