"""Bringing the parts of the stack up and down. Parts that the settings place elsewhere are left alone."""

import asyncio
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ...activities.models.slots import local_repo
from ...ontology.base import Public
from ...settings import Settings
from .daemons import Daemon, until
from .locks import exclusively
from .ollama import LocalOllama
from .postgres import LocalPostgres
from .programs import BUBBLEWRAP, OLLAMA, Report, install
from .servers import Server
from .temporal import LocalTemporal


class StackStatus(Public):
    home: str
    running: bool
    temporal_address: str | None
    temporal_ui_url: str | None
    worker_pids: list[int]
    server_pids: dict[str, int | None]
    local_model: str | None


class Stack:
    def __init__(self, settings: Settings, report: Report = lambda _: None) -> None:
        self.settings = settings
        self._report = report
        self._folder = settings.folder("stack")
        self.temporal = LocalTemporal(settings)
        self.postgres = LocalPostgres(settings)
        self.ollama = LocalOllama(settings)
        self._worker_log = settings.folder("logs") / "worker.log"

    @property
    def uses_own_temporal(self) -> bool:
        return not (self.settings.temporal_address or os.environ.get("TEMPORAL_PROFILE"))

    @property
    def database_url(self) -> str:
        return self.settings.database_url or self.postgres.url

    @property
    def temporal_ui_url(self) -> str | None:
        return self.temporal.ui_url if self.uses_own_temporal else self.settings.temporal_ui_url

    @property
    def temporal_namespace(self) -> str:
        return "default" if self.uses_own_temporal else os.environ.get("TEMPORAL_NAMESPACE", "default")

    @property
    def worker_pids(self) -> list[int]:
        return sorted(filter(None, (worker.pid for worker in self._workers())))

    def status(self) -> StackStatus:
        pids = {server.name: server.daemon.pid for server in self._servers()}
        has_temporal = not self.uses_own_temporal or pids["temporal"]
        address = self.temporal.address if self.uses_own_temporal else self.settings.temporal_address
        return StackStatus(
            home=str(self.settings.home),
            running=all(pids.values()) and bool(self.worker_pids or not self.settings.local_worker),
            temporal_address=address if has_temporal else None,
            temporal_ui_url=self.temporal_ui_url if has_temporal else None,
            worker_pids=self.worker_pids,
            server_pids=pids,
            local_model=self.ollama.served,
        )

    async def up(self, *, local_models: Collection[str] = (), worker: bool = True) -> None:
        """Start whatever is not running. Any number of commands may call this at once."""
        repos = [*local_models] or [*filter(None, [local_repo(self.settings.model)])]
        servers = self._servers(with_ollama=bool(repos))
        has_sandbox = sys.platform == "linux" and self.settings.sandbox != "docker"
        await install([*(s.program for s in servers), *[BUBBLEWRAP] * has_sandbox], self.settings, self._report)
        for repo in repos:
            if not self.ollama.has(repo):
                await install([OLLAMA], self.settings, self._report)
                await self.ollama.fetch(repo, self._report)
        worker = worker and self.settings.local_worker
        is_served = not repos or self.ollama.served == repos[0]
        if is_served and all(server.daemon.pid for server in servers) and (self.worker_pids or not worker):
            return

        async with exclusively(self._folder / "lock"):
            await self._start(servers)
            if model := next(iter(repos), self.ollama.served):
                self.ollama.announce(model)
            if worker and not self.worker_pids:
                await self._start_worker()

    async def database_up(self) -> None:
        """Enough to read runs. Starting a worker would set runs going that `down` had stopped."""
        if not self.settings.database_url and not self.postgres.daemon.pid:
            await install([self.postgres.program], self.settings, self._report)
            async with exclusively(self._folder / "lock"):
                await self._start([self.postgres])

    async def down(self) -> None:
        async with exclusively(self._folder / "lock"):
            await self._stop_workers()
            await asyncio.gather(*(s.daemon.stop() for s in (self.temporal, self.postgres, self.ollama)))

    @contextmanager
    def listed_as_worker(self) -> Iterator[None]:
        """Makes this process one of the home's workers, for `status`, `up` and `down`."""
        record = self._folder / f"worker-{os.getpid()}.pid"
        listing = Daemon(record, self._worker_log)
        try:
            with listing.claimed():
                listing.note(os.getpid(), ready=True)
                yield
        finally:
            record.unlink(missing_ok=True)

    def _servers(self, *, with_ollama: bool = False) -> list[Server]:
        return [
            *[self.temporal] * self.uses_own_temporal,
            *[self.postgres] * (not self.settings.database_url),
            *[self.ollama] * bool(with_ollama or self.ollama.served),
        ]

    def _workers(self) -> list[Daemon]:
        return [Daemon(record, self._worker_log) for record in self._folder.glob("worker-*.pid")]

    async def _start(self, servers: list[Server]) -> None:
        if not (down := [server for server in servers if not server.daemon.pid]):
            return
        self._report(f"Starting {', '.join(server.name for server in down)}")
        for server in down:
            await server.daemon.stop()
        # A server that was just killed keeps its ports until its last thread is gone, which is no reason to move.
        await until(lambda: not any(server.daemon.is_held for server in down), 5)
        if any([server.give_up_taken_ports() for server in down]):  # noqa: C419
            await self._stop_workers()  # They know the old addresses.
        for outcome in await asyncio.gather(*(server.start() for server in down), return_exceptions=True):
            if outcome:
                raise outcome

    async def _start_worker(self) -> None:
        async def is_listed(pid: int) -> bool:
            return pid in self.worker_pids

        await self._stop_workers()
        places = {"LONGSHIFT_HOME": str(self.settings.home), "LONGSHIFT_CACHE": str(self.settings.cache)}
        command = [sys.executable, "-P", "-m", "longshift", "worker", "--no-stack"]
        await Daemon(self._folder / "background-worker.pid", self._worker_log).start(
            command, os.environ | places, is_listed
        )

    async def _stop_workers(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._workers()))
        for record in self._folder.glob("worker-*.pid"):
            record.unlink(missing_ok=True)
