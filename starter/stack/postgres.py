"""The local Postgres server."""

import asyncio
import os
import pwd
import secrets
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import asyncpg

from ...activities.programs import POSTGRES
from ...ontology.errors import LongshiftError
from .daemons import until
from .servers import Server

_OWNER_UNDER_ROOT = "nobody"
NO_SETPRIV = "Postgres cannot run as root. Install util-linux, for its `setpriv`, or run as another user."


def _as_its_owner() -> list[str]:
    """Postgres refuses to run as root, yet must reach folders below root's private home."""
    if os.geteuid() != 0:
        return []
    if not (setpriv := shutil.which("setpriv")):
        raise LongshiftError(NO_SETPRIV)
    owner = pwd.getpwnam(_OWNER_UNDER_ROOT)
    return [
        *(setpriv, f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}", "--clear-groups"),
        *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    ]


class LocalPostgres(Server):
    name = "postgres"
    program = POSTGRES
    port_names = ("postgres",)

    @property
    def url(self) -> str:
        return f"postgresql://longshift:{self._password}@127.0.0.1:{self.port('postgres')}/postgres?sslmode=disable"

    @property
    def data(self) -> Path:
        return self.folder / "postgres"

    @property
    def _password(self) -> str:
        return self.settings.remembered("stack/postgres.password", secrets.token_hex(24))

    async def start(self) -> None:
        data = self.data
        if not data.exists():
            await asyncio.to_thread(self._create_cluster)
        await self.daemon.stop()
        # After a kill, its id may linger as a zombie or be reused, and Postgres would take that for a rival.
        if await until(lambda: not self.daemon.is_held, 15):
            (data / "postmaster.pid").unlink(missing_ok=True)
        command = [*_as_its_owner(), self.program.binary(self.settings, "postgres"), "-D", str(data)]
        # A password on loopback rather than a socket, whose path may not be longer than 100 bytes.
        command += ["-h", "127.0.0.1", "-p", str(self.port("postgres")), "-c", "unix_socket_directories="]
        command += ["-c", "log_min_error_statement=panic", "-c", "log_error_verbosity=terse"]
        await self.daemon.start(command, self.environment | {"LC_ALL": "C"}, self._is_ready)

    def _create_cluster(self) -> None:
        draft = self.folder / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        command = [*_as_its_owner(), self.program.binary(self.settings, "initdb"), "-D", str(draft)]
        command += ["-U", "longshift", "--auth=scram-sha-256", "--pwfile=/dev/stdin", "-E", "UTF8", "--no-locale"]
        made = subprocess.run(
            command, input=self._password, cwd="/", env=self.environment, capture_output=True, text=True
        )
        if made.returncode:
            raise LongshiftError(f"Could not create the database in {draft}: {made.stderr.strip()}")
        draft.rename(self.data)

    async def _is_ready(self, _pid: int) -> bool:
        with suppress(OSError, asyncpg.PostgresError):
            await (await asyncpg.connect(self.url, timeout=5)).close()
            return True
        return False
