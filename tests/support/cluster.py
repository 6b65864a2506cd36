"""Several hosts with homes of their own, around one Temporal, one Postgres and a real S3-compatible server."""

import asyncio
import base64
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress

from longshift.activities.programs import BUBBLEWRAP, Program, install
from longshift.activities.sandbox.backends import remove_sandbox
from longshift.settings import Settings
from longshift.starter.stack.stack import Stack
from support.homes import Home, eventually, until

RCLONE = Program("rclone", "1.73.3")
LOST_AFTER_SECONDS = 5


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class S3Server:
    def __init__(self, folder):
        self._folder, self.objects = folder, folder / "data" / "bucket" / "prefix"
        self.objects.parent.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        address = f"http://127.0.0.1:{self._port}"
        self.variables = {
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_ENDPOINT_URL": address,
            "AWS_METADATA_ENDPOINT": address,  # Whatever goes wrong, nothing asks the real one.
        }

    def start(self):
        serving = ["serve", "s3", "data", f"--addr=127.0.0.1:{self._port}", "--auth-key=test-key,test-secret"]
        options = ["--config=", "--cache-dir=cache", "--log-file=log"]
        self._process = subprocess.Popen([RCLONE.binary(Settings(), "rclone"), *serving, *options], cwd=self._folder)
        until(lambda: _listens(self._port))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def copies_of(self, content):
        return [file for file in self.objects.glob("*/*") if file.read_bytes() == content]


class Host(Home):
    """A home whose worker runs in the foreground."""

    @property
    def id(self):
        return Settings(home=self.path).host_id

    @property
    def log(self):
        return self.path.with_suffix(".log")

    async def start(self):
        with self.log.open("w") as log:
            self.worker = self.spawn("worker", stdin=None, stdout=log, stderr=log)
        await eventually(lambda: "Working on" in self.log.read_text() or self.worker.poll() is not None)
        assert self.worker.poll() is None, self.log.read_text()
        return self

    def freeze(self):
        self.worker.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.worker.send_signal(signal.SIGCONT)

    def stop(self):
        self.worker.kill()
        self.worker.wait()

    async def destroy(self):
        """As when the machine is gone: its worker, its commands and its disk."""
        self.stop()
        await asyncio.gather(*map(remove_sandbox, self.path.glob("sandboxes/*")))
        shutil.rmtree(self.path, ignore_errors=True)


class Cluster:
    def __init__(self, folder):
        self._folder, self.hosts, self._homes = folder, [], 0
        self.servers = Home(folder / "servers", LONGSHIFT_LOCAL_WORKER="false")
        self._secret_key = base64.b64encode(b"\xfb\xff" + os.urandom(30)).decode()  # With a + and a /.
        self.s3 = S3Server(folder / "s3")

    def __enter__(self):
        asyncio.run(install([RCLONE, BUBBLEWRAP], Settings(), print))
        self.s3.start()
        self._stack = Stack(Settings(home=self.servers.path, local_worker=False))
        asyncio.run(self._stack.up())
        return self

    def __exit__(self, *_):
        self.s3.stop()
        asyncio.run(self._stack.down())

    def machine(self, kind=Home, **more):
        """One that has never seen any files."""
        self._homes += 1
        shared = {
            "TEMPORAL_ADDRESS": self._stack.temporal.address,
            "LONGSHIFT_DATABASE_URL": self._stack.database_url,
            "LONGSHIFT_SECRET_KEY": self._secret_key,
            "LONGSHIFT_BLOB_URL": "s3://bucket/prefix",
            "LONGSHIFT_HOST_LOST_AFTER_SECONDS": str(LOST_AFTER_SECONDS),
            "LONGSHIFT_LOCAL_WORKER": "false",
        }
        variables = {name: value for name, value in (shared | self.s3.variables | more).items() if value is not None}
        return kind(self._folder / f"home{self._homes}", **variables)

    async def add_host(self, **more):
        self.hosts.append(host := self.machine(Host, **more))
        return await host.start()

    async def destroy_hosts(self):
        while self.hosts:
            await self.hosts.pop().destroy()

    def signal_server(self, name, number):
        os.kill(self._stack.status().server_pids[name], number)
