"""A run's files, read from their recorded versions. None is ever served so that it could run in our origin."""

import asyncio
import time
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from pydantic import ValidationError

from ...activities.workspace.last_known import last_known
from ...activities.workspace.snapshots import Snapshots
from ...ontology import events as ev
from ...ontology.base import Frozen, Public
from ...ontology.errors import LongshiftError, NotFound
from ...ontology.files import Manifest, describe_changes, printable
from ...ontology.pages import content_type
from ...ontology.projects import Exported
from ...ontology.saved import Sent
from ...ontology.secret_names import is_secret
from ...ontology.views import FileVersion
from ...store.log import Position, first
from ...store.tokens import digest_of
from .. import changes
from ..client import Longshift
from .context import Client, SeenRun, Stored, Who, require_admin
from .guard import secret_in
from .paging import Page, Paging

router = APIRouter(prefix="/api/runs/{run_id}", tags=["Files"])
public = APIRouter(include_in_schema=False)

_PREVIEW_LASTS_SECONDS = 3600
_PREVIEW_HEADERS = {
    # Without allow-same-origin the page has no origin, also when it is opened in a tab of its own.
    "Content-Security-Policy": "sandbox allow-scripts allow-forms allow-modals; form-action 'none'; "
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'",
    "Access-Control-Allow-Origin": "*",  # So its own modules and fonts count as foreign.
}


class FileEntry(Public):
    path: str
    size: int
    change: Literal["added", "changed", "deleted"] | None


class Diff(Public):
    diff: str


class Export(Sent):
    branch: str | None = None
    """By default longshift/RUN."""
    onto: str | None = None
    """The branch, tag or commit to start from. By default HEAD."""
    push: bool = False


class Preview(Public):
    url: str


class _Ticket(Frozen):
    previews: str
    until: float
    token_digest: str


async def _files(client: Longshift, run_id: str) -> Manifest:
    store = await client.store()
    known = await last_known(store.log, Snapshots(store, client.settings), run_id)
    return known.files if known else {}


async def _digest(client: Longshift, run_id: str, *paths: str) -> tuple[str, str]:
    """The first of the paths that is a file. A link is never followed."""
    files = await _files(client, run_id)
    for path in (path for path in paths if path in files and files[path].kind == "file"):
        return path, files[path].content
    raise NotFound(f"Run {run_id} has no file {paths[0]!r}.")


@router.get("/files")
async def list_files(
    run: SeenRun,
    client: Client,
    store: Stored,
    paging: Paging,
    changed: Annotated[bool, Query(description="Only those that the run changed")] = False,
) -> Page[FileEntry]:
    """As last recorded, with those that the run changed first."""
    now, start = (
        await _files(client, run.id),
        first(await store.log.at(Position(run.id, None, "workspace")), ev.WorkspaceRecorded),
    )
    before = await Snapshots(store, client.settings).manifest(start.snapshot) if start else now
    found: dict[str, tuple[int, str | None]] = {
        file.path: (file.size, file.change) for file in describe_changes(before, now)
    }
    for path in sorted(() if changed else (path for path, entry in now.items() if entry.kind == "file")):
        found.setdefault(printable(path), (now[path].size, None))
    page = paging.of(list(found.items()))
    entries = [FileEntry.model_construct(path=path, size=size, change=change) for path, (size, change) in page.data]
    return Page(data=entries, next_page=page.next_page)


@router.get("/files/content", response_class=FileResponse)
async def download_file(run: SeenRun, client: Client, store: Stored, path: str) -> FileResponse:
    _, digest = await _digest(client, run.id, path.removeprefix("./"))
    name = PurePosixPath(path).name
    return FileResponse(await store.blobs.fetch(digest), media_type="application/octet-stream", filename=name)


@router.get("/diff")
async def get_diff(
    run: SeenRun,
    client: Client,
    store: Stored,
    step: Annotated[int | None, Query(ge=1)] = None,
    path: str | None = None,
) -> Diff:
    """What the run, or one of its steps, changed, as a unified diff."""
    return Diff(diff=await changes.diff(store, client.settings, run.id, step, path))


@router.post("/export")
async def export_run(run: SeenRun, who: Who, wish: Export) -> Exported:
    """Commits the run's changes to a new Git branch. Pushing uses the credentials of the API's machine."""
    if wish.push:
        require_admin(who)
    return await run.export(wish.branch, onto=wish.onto, push=wish.push)


@router.get("/artifacts")
async def list_artifacts(run: SeenRun, store: Stored, paging: Paging, path: str | None = None) -> Page[FileVersion]:
    """Every version that the run made of its files, oldest first."""
    return paging.cut(await changes.versions(store, run.id, path, paging.offset, paging.reach))


@router.get("/preview")
async def get_preview_link(run: SeenRun, store: Stored, request: Request) -> Preview:
    """This prefix and a file's path show that file to whoever has them, for an hour or until your token is revoked."""
    until = time.time() + _PREVIEW_LASTS_SECONDS
    ticket = _Ticket(previews=run.id, until=until, token_digest=digest_of(secret_in(request)))
    return Preview(url=f"/preview/{store.sealer.encrypt(ticket.model_dump_json())}/")


async def _token_holds(client: Longshift, digest: str) -> bool:
    return digest == digest_of(client.stack.api.token) or bool(await (await client.store()).tokens.find(digest))


@public.get("/preview/{sealed}/{path:path}")
async def preview(request: Request, store: Stored, sealed: str, path: str) -> FileResponse:
    ticket = None
    with suppress(LongshiftError, ValidationError, ValueError):
        ticket = _Ticket.model_validate_json(store.sealer.decrypt(sealed))
    client: Longshift = request.app.state.client
    if not (ticket and ticket.until >= time.time() and await _token_holds(client, ticket.token_digest)):
        raise NotFound("This preview link is wrong or has expired.")
    path, digest = await _digest(client, ticket.previews, path, f"{path}index.html")
    if is_secret(path):
        raise NotFound("This file has the name of a secret, so no preview shows it.")
    file = await store.blobs.fetch(digest)
    kind = await asyncio.to_thread(content_type, path, file, "text/plain")
    return FileResponse(file, headers=_PREVIEW_HEADERS | {"Content-Type": kind})
