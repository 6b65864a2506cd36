"""The home's HTTP API, in the background. The port is opened here and handed over, so nobody waits for its start."""

import os
import secrets
import socket
import sys

from ...ontology.errors import LongshiftError
from ...settings import Settings
from .daemons import Daemon, free_port, is_free


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise LongshiftError(f"Cannot listen on {host}, port {port}: {error}") from None


class LocalApi:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.daemon = Daemon(settings.folder("stack") / "api.pid", settings.folder("logs") / "api.log")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    @property
    def token(self) -> str:
        return self._settings.api_token or self._settings.remembered("api.token", f"ls_{secrets.token_urlsafe(32)}")

    @property
    def _port(self) -> int:
        return int(self._settings.remembered("stack/api.port", str(free_port())))

    async def take_port(self, host: str = "127.0.0.1") -> socket.socket:
        await self.daemon.stop()
        if not is_free(self._port):
            (self._settings.folder("stack") / "api.port").unlink()
        return listen(host, self._port)

    async def start(self, environment: dict[str, str]) -> None:
        async def is_listening(_pid: int) -> bool:
            return True

        with await self.take_port() as listener:
            command = [sys.executable, "-P", "-m", "longshift", "serve", "--inherited", str(listener.fileno())]
            await self.daemon.start(command, os.environ | environment, is_listening, pass_fds=[listener.fileno()])
