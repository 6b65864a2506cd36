"""Bringing the parts of the stack up and down. Parts that the settings place elsewhere are left alone."""

import asyncio
import os
import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress

from ...activities.locks import exclusively
from ...activities.models.slots import local_repo
from ...activities.programs import BUBBLEWRAP, OLLAMA, Report, install
from ...ontology.base import Public
from ...settings import Settings
from .api import LocalApi
from .daemons import Daemon, PortTaken, until
from .ollama import LocalOllama
from .postgres import LocalPostgres
from .servers import Server
from .temporal import LocalTemporal

OLD_CONFIG = "config.toml has changed since the worker read it. To apply it: longshift down && longshift up"
_MOST_LOST_PORTS = 3


class StackStatus(Public):
    home: str
    running: bool
    temporal_address: str | None
    temporal_ui_url: str | None
    worker_pids: list[int]
    server_pids: dict[str, int | None]
    local_model: str | None
    api_url: str | None
    api_token: str | None
    api_pid: int | None


class Stack:
    def __init__(self, settings: Settings, report: Report = lambda _: None) -> None:
        self.settings = settings
        self._report = report
        self._folder = settings.folder("stack")
        self.temporal = LocalTemporal(settings)
        self.postgres = LocalPostgres(settings)
        self.ollama = LocalOllama(settings)
        self.api = LocalApi(settings)
        self.starts_api = settings.local_worker
        self._worker_log = settings.folder("logs") / "worker.log"
        self._has_checked_config = False

    @property
    def uses_own_temporal(self) -> bool:
        return not (self.settings.temporal_address or os.environ.get("TEMPORAL_PROFILE"))

    @property
    def database_url(self) -> str:
        return self.settings.database_url or self.postgres.url

    @property
    def has_database(self) -> bool:
        return bool(self.settings.database_url) or self.postgres.data.exists()

    @property
    def api_url(self) -> str:
        """As people reach it, for links."""
        return self.settings.public_url or self.api.url

    @property
    def temporal_ui_url(self) -> str | None:
        return self.temporal.ui_url if self.uses_own_temporal else self.settings.temporal_ui_url

    @property
    def temporal_namespace(self) -> str:
        return "default" if self.uses_own_temporal else os.environ.get("TEMPORAL_NAMESPACE", "default")

    @property
    def worker_pids(self) -> list[int]:
        return sorted(filter(None, (worker.pid for worker in self._workers())))

    @property
    def runs_on_old_config(self) -> bool:
        return any(worker.is_older_than(self.settings.home / "config.toml") for worker in self._workers())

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
            api_url=self.api.url if (api_pid := self.api.daemon.pid) else None,
            api_token=self.api.token if api_pid else None,
            api_pid=api_pid,
        )

    async def up(self, *, local_models: Collection[str] = (), worker: bool = True) -> None:
        """Start whatever is not running. Any number of commands may call this at once."""
        if not self._has_checked_config and self.runs_on_old_config:
            self._report(OLD_CONFIG)
        self._has_checked_config = True
        repos = [*local_models] or [*filter(None, [local_repo(self.settings.model)])]
        servers = self._servers(with_ollama=bool(repos))
        has_sandbox = self.settings.local_worker and sys.platform == "linux" and self.settings.sandbox != "docker"
        await install([*(s.program for s in servers), *[BUBBLEWRAP] * has_sandbox], self.settings, self._report)
        for repo in repos:
            if not self.ollama.has(repo):
                await install([OLLAMA], self.settings, self._report)
                await self.ollama.fetch(repo, self._report)
        worker, api = worker and self.settings.local_worker, worker and self.starts_api and not self.api.daemon.pid
        is_served = not repos or self.ollama.served == repos[0]
        if is_served and all(s.daemon.pid for s in servers) and (self.worker_pids or not worker) and not api:
            return

        async with exclusively(self._folder / "lock"):
            await self._start(servers)
            if model := next(iter(repos), self.ollama.served):
                self.ollama.announce(model)
            if worker and not self.worker_pids:
                await self._start_worker()
            if worker and self.starts_api and not self.api.daemon.pid:
                await self.api.start(self._places)

    async def api_up(self) -> None:
        await self.up()
        async with exclusively(self._folder / "lock"):
            if not self.api.daemon.pid:
                await self.api.start(self._places)

    async def database_up(self) -> None:
        """Enough to read runs. Starting a worker would set runs going that `down` had stopped."""
        if not self.settings.database_url and not self.postgres.daemon.pid:
            await install([self.postgres.program], self.settings, self._report)
            async with exclusively(self._folder / "lock"):
                await self._start([self.postgres])

    async def down(self) -> None:
        async with exclusively(self._folder / "lock"):
            await asyncio.gather(self._stop_workers(), self.api.daemon.stop())
            await self._stop_apps()
            await asyncio.gather(*(s.daemon.stop() for s in (self.temporal, self.postgres, self.ollama)))
            await self._stop_units()

    def listed_as_worker(self) -> AbstractContextManager[None]:
        """Makes this process one of the home's workers, for `status`, `up` and `down`."""
        return Daemon(self._folder / f"worker-{os.getpid()}.pid", self._worker_log).being_this_process()

    @property
    def _places(self) -> dict[str, str]:
        return {"LONGSHIFT_HOME": str(self.settings.home), "LONGSHIFT_CACHE": str(self.settings.cache)}

    def _servers(self, *, with_ollama: bool = False) -> list[Server]:
        return [
            *[self.temporal] * self.uses_own_temporal,
            *[self.postgres] * (not self.settings.database_url),
            *[self.ollama] * bool(with_ollama or self.ollama.served),
        ]

    def _workers(self) -> list[Daemon]:
        return [Daemon(record, self._worker_log) for record in self._folder.glob("worker-*.pid")]

    async def _start(self, servers: list[Server]) -> None:
        for _ in range(_MOST_LOST_PORTS):
            with suppress(PortTaken):
                return await self._start_those_down(servers)
        return await self._start_those_down(servers)

    async def _start_those_down(self, servers: list[Server]) -> None:
        if not (down := [server for server in servers if not server.daemon.pid]):
            return
        self._report(f"Starting {', '.join(server.name for server in down)}")
        for server in down:
            await server.daemon.stop()
        # A server that was just killed keeps its ports until its last thread is gone, which is no reason to move.
        await until(lambda: not any(server.daemon.is_held for server in down), 5)
        if any([server.give_up_taken_ports() for server in down]):  # noqa: C419
            await asyncio.gather(self._stop_workers(), self.api.daemon.stop())  # They know the old addresses.
        for outcome in await asyncio.gather(*(server.start() for server in down), return_exceptions=True):
            if outcome:
                raise outcome

    async def _start_worker(self) -> None:
        async def is_listed(pid: int) -> bool:
            return pid in self.worker_pids

        await self._stop_workers()
        command = [sys.executable, "-P", "-m", "longshift", "worker", "--no-stack"]
        await Daemon(self._folder / "background-worker.pid", self._worker_log).start(
            command, os.environ | self._places, is_listed
        )

    async def _stop_apps(self) -> None:
        """Published apps outlive a worker, but not the stack."""
        from ...activities.publishing.places import sandbox_folders
        from ...activities.sandbox.backends import suspend

        for folder in sandbox_folders(self.settings):
            with suppress(ConnectionError):  # Docker is down, and its containers with it.
                await suspend(folder)

    async def _stop_units(self) -> None:
        from ...activities.arbiter.control import stop_all

        await stop_all(self.settings.home)

    async def _stop_workers(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._workers()))
        for record in self._folder.glob("worker-*.pid"):
            record.unlink(missing_ok=True)
