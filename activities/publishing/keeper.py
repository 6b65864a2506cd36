"""Keeping one deployment as it is wished to be."""

import asyncio
import logging
import time
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from aiohttp import web

from ...ontology import events as ev
from ...ontology.deployments import LogSource, local_url
from ...ontology.errors import LongshiftError
from ...ontology.files import printable
from ...store.database import OUTAGES
from ...store.deployments import LOG_LINES_KEPT, DeploymentRow, LogRow
from ...store.log import Position, RunIsOver
from ..sandbox.backends import remove_sandbox, suspend
from ..services import Services
from .apps import App
from .listener import Listener, plain
from .places import sandbox_folder, sandbox_folders
from .sites import Site

_LONGEST_LINE = 2000
_DRAIN_SECONDS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30

logger = logging.getLogger(__name__)


async def _called_off(task: asyncio.Task[None] | None) -> None:
    if task:
        task.cancel()
        await asyncio.wait([task])


class Keeper:
    def __init__(self, services: Services, row: DeploymentRow) -> None:
        self._services, self._rows, self._id = services, services.store.deployments, row.id
        self._listener = Listener(row.name, self._answer)
        self._wish: int | None = None
        self._serving: Site | App | None = None
        self._switching: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._tidying: asyncio.Task[None] | None = None
        self._visitors = Counter[int]()
        self._lines = deque[LogRow](maxlen=LOG_LINES_KEPT)

    async def follow(self, row: DeploymentRow) -> None:
        """Returns at once. A newer wish cuts the last one short, and one that met trouble is tried again."""
        if trouble := self._switching and self._switching.done() and self._switching.exception():
            logger.warning("Deployment %s: %r", row.name, trouble)
        if trouble or row.wishes != self._wish:
            self._wish, self._switching = row.wishes, asyncio.create_task(self._switch(row, self._switching))
        await self._store_lines()

    async def close(self) -> None:
        """An app goes on running, for the next worker to find."""
        await _called_off(self._switching)
        await asyncio.gather(_called_off(self._watching), _called_off(self._tidying), self._listener.close())

    async def _switch(self, row: DeploymentRow, earlier: asyncio.Task[None] | None) -> None:
        await _called_off(earlier)
        if self._tidying:
            await asyncio.wait([self._tidying])
        await self._listen(row)
        if row.wanted and row.version and row.is_on and not self._serving:  # As it was before this worker.
            await self._rows.note(self._id, status="restarting")
            await self._serve(await self._release(row.version))
        if not row.wanted:
            await self._stop(row)
        elif error := await self._take_over(row, row.wanted):
            await self._turn_down(row, row.wanted, error)
        kept = self._serving.version.number if self._serving else row.version
        self._tidying = asyncio.create_task(self._tidy(kept))

    async def _listen(self, row: DeploymentRow) -> None:
        """The address never changes, so a port that is taken is waited for, unless nothing is to be served."""
        if not await self._has_port(row) and row.wanted:
            detail = f"Port {row.port} is taken by another program. It is tried again until it is free."
            await self._rows.note(self._id, status="restarting" if row.is_on else "failed", detail=detail)
            await self._rows.grant(row, detail if row.is_pending else row.error)
            while not await self._has_port(row):
                await asyncio.sleep(1)
            await self._rows.note(self._id, detail=None)

    async def _has_port(self, row: DeploymentRow) -> bool:
        try:
            port = await self._listener.open(row.port)
        except OSError:
            return False
        await self._rows.note(self._id, port=port)
        return True

    async def _take_over(self, row: DeploymentRow, number: int) -> str | None:
        """Gives the reason that the version could not."""
        if not (self._serving and self._serving.version.number == number):
            candidate = await self._release(number)
            try:
                await candidate.start()
            except LongshiftError as error:
                return str(error)
            await self._serve(candidate)
        if row.is_pending or row.version != number or not row.is_on:
            self._note(number, "longshift", f"Version {number} is live.")
            await self._rows.note_version(self._id, number, was_live=True, error=None)
            await self._rows.note(self._id, version=number, status="live", detail=None, restarts=0)
            await self._announce("deployment.published", row, number)
            await self._grant(row, None)
        return None

    async def _turn_down(self, row: DeploymentRow, number: int, error: str) -> None:
        stays = self._serving and self._serving.version.number
        told = f"Version {number} did not start. {error}" + f" Version {stays} stays." * bool(stays)
        self._note(number, "longshift", told)
        await suspend(sandbox_folder(self._services.settings, self._id, number))
        await self._rows.note_version(self._id, number, error=error)
        if not stays:
            await self._rows.note(self._id, status="failed", detail=None)
        await self._grant(row, told, wanted=stays)

    async def _stop(self, row: DeploymentRow) -> None:
        self._serving = None
        await _called_off(self._watching)
        for folder in sandbox_folders(self._services.settings, self._id):
            await suspend(folder)
        if row.is_pending:
            self._note(row.version, "longshift", "Stopped.")
            await self._rows.note(self._id, status="stopped", detail=None)
            if row.version and row.is_on:
                await self._announce("deployment.stopped", row, row.version)
            await self._grant(row, None)

    async def _release(self, number: int) -> Site | App:
        [version] = await self._rows.versions(self._id, number=number)
        if recipe := version.app:
            return App(self._services, version, recipe, partial(self._note, number))
        return Site(self._services, version)

    async def _serve(self, release: Site | App) -> None:
        await _called_off(self._watching)
        self._serving, self._watching = release, asyncio.create_task(self._keep_alive(release))

    async def _keep_alive(self, release: Site | App) -> None:
        pause, rows = _FIRST_PAUSE, self._rows
        while True:
            began = time.monotonic()
            try:
                await release.start()
                await self._note_live()
                why = await release.ended()
            except Exception as error:  # Docker may be restarting, or the disk full. Nobody else would try again.
                why = str(error) or repr(error)
            pause = _FIRST_PAUSE if time.monotonic() - began > 2 * _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
            self._note(release.version.number, "longshift", f"{why} Restarting in {pause:g} s.")
            with suppress(*OUTAGES):
                detail = f"Restarted: {why}"
                await rows.note(self._id, status="restarting", detail=detail, restarts=DeploymentRow.restarts + 1)
            await asyncio.sleep(pause)

    async def _note_live(self) -> None:
        while True:
            with suppress(*OUTAGES):
                return await self._rows.note(self._id, status="live")
            await asyncio.sleep(1)

    async def _tidy(self, kept: int | None) -> None:
        """Requests that an earlier version is still answering get a moment to end."""
        settings, deadline = self._services.settings, time.monotonic() + _DRAIN_SECONDS
        others = set(sandbox_folders(settings, self._id)) - {sandbox_folder(settings, self._id, kept or 0)}
        while others and (+self._visitors).keys() - {kept} and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        for folder in others:
            await remove_sandbox(folder)

    async def _announce(
        self, kind: Literal["deployment.published", "deployment.stopped"], row: DeploymentRow, number: int
    ) -> None:
        url = local_url(row.name, self._listener.port or row.port or 0)
        event = ev.DeploymentChanged(type=kind, deployment_id=row.id, url=url, version=number)
        for version in await self._rows.versions(self._id, number=number):
            with suppress(RunIsOver):  # It was deleted.
                at = Position(version.run, None, f"deployment/{row.id}/{row.wishes}")
                await self._services.log.append(at, event, after_end=True)

    async def _grant(self, row: DeploymentRow, error: str | None, **values: Any) -> None:
        await self._store_lines()  # Whoever waits for this reads them next.
        await self._rows.grant(row, error, **values)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (release := self._serving):
            return plain(503, "This deployment is not running.")
        self._visitors[number := release.version.number] += 1
        try:
            response = await release.answer(request)
        finally:
            self._visitors[number] -= 1
        self._note(number, "request", f"{request.method} {request.rel_url.raw_path} {response.status}")
        return response

    def _note(self, version: int | None, source: LogSource, text: str) -> None:
        storable = printable(text[:_LONGEST_LINE]).replace("\0", "\ufffd")
        self._lines.append(LogRow(deployment_id=self._id, version=version, source=source, text=storable))

    async def _store_lines(self) -> None:
        if lines := list(self._lines):
            self._lines.clear()
            await self._rows.add_lines(self._id, lines)
