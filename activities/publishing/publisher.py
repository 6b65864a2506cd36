"""Serving a host's deployments and previews. Of the workers that share a home, one at a time does."""

import asyncio
import fcntl
import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from ..sandbox.backends import remove_sandbox
from ..services import Services
from .places import sandbox_folders

if TYPE_CHECKING:  # Their web server is slow to import, and most workers never need it.
    from .keeper import Keeper
    from .previews import Showing

_WHILE_SERVING_SECONDS, _WHILE_IDLE_SECONDS = 1, 10

logger = logging.getLogger(__name__)


class Publisher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._keepers: dict[str, Keeper] = {}
        self._showings: dict[str, Showing] = {}
        self._news = asyncio.Event()

    async def serve_forever(self) -> None:
        with (self._services.settings.folder("stack") / "publisher.lock").open("w") as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(_WHILE_SERVING_SECONDS)
            try:
                while True:
                    await self._round()
            finally:
                await asyncio.gather(*(one.close() for one in (*self._keepers.values(), *self._showings.values())))

    def _hear(self, _payload: str | None) -> None:
        self._news.set()

    async def _round(self) -> None:
        self._news.clear()
        pause = _WHILE_SERVING_SECONDS
        try:
            await self._services.store.deployments.listen(self._hear)
            await self._follow_previews()
            await self._follow_deployments()
            pause = pause if self._keepers or self._showings else _WHILE_IDLE_SECONDS
        except Exception as error:
            logger.warning("Could not look after deployments and previews: %r", error)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), pause)

    async def _follow_deployments(self) -> None:
        services, settings = self._services, self._services.settings
        rows = {row.id: row for row in await services.store.deployments.listed(host=settings.host_id)}
        for gone in self._keepers.keys() - rows.keys():
            await self._keepers.pop(gone).close()
            for folder in sandbox_folders(settings, gone):  # Its data goes only by a removal's own order.
                await remove_sandbox(folder)
        for row in rows.values():
            if row.id not in self._keepers:
                from .keeper import Keeper

                self._keepers[row.id] = Keeper(services, row)
            await self._keepers[row.id].follow(row)

    async def _follow_previews(self) -> None:
        found = await self._services.store.previews.on_host(self._services.settings.host_id)
        for gone in self._showings.keys() - {row.id for row, _ in found}:
            await self._showings.pop(gone).close()
        for row, project in found:
            if row.id not in self._showings:
                from .previews import Showing

                self._showings[row.id] = Showing(self._services, row, project)
            await self._showings[row.id].follow(row)
