"""A keeper: the process that starts one unit, watches it, and sees it stopped. SIGTERM asks for the stop.

It is apart from the worker so that a worker's death reloads no model, and leaves none loaded for good.
Its arguments are the unit's folder and `keep`, or `clear` to stop what a dead keeper has left.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from .berth import Berth, Orders, attendance, is_locked

_MARK = "LONGSHIFT_UNIT"
_TICK = 0.02
_CHECK_EVERY, _CHECK_SECONDS, _MOST_MISSES = 5, 10, 6
_CLOCK_DRIFT = 30  # Any more, and the machine has been restarted.
_LARGEST_LOG = 20 * 2**20
_STILL_STARTING = "its start command had not returned. One that stays in the foreground belongs in `command`"


class _Trouble(Exception):
    pass


class Keeper:
    def __init__(self, berth: Berth, orders: Orders) -> None:
        self._berth, self._orders = berth, orders
        self._is_dismissed = False
        self._attended_at = time.monotonic()
        self._log = Path(orders.log)
        self._earlier_output = self._log.stat().st_size if self._log.exists() else 0

    def dismiss(self, *_: object) -> None:
        self._is_dismissed = True

    def keep(self) -> None:
        try:
            process = self._start()
            if self._is_wanted():
                self._berth.ready.touch()
                self._watch(process)
        except _Trouble as trouble:
            self._berth.write(self._berth.failure, self._with_its_words(str(trouble)))
        finally:
            self.clear()

    def clear(self) -> None:
        self._berth.ready.unlink(missing_ok=True)
        try:
            if self._berth.session.exists():
                self._end_processes() if self._orders.command else self._run_stop()
        except _Trouble as trouble:
            self._berth.write(self._berth.failure, self._with_its_words(str(trouble)))
        else:
            self._berth.vacate()

    def _start(self) -> subprocess.Popen[bytes]:
        orders, began = self._orders, time.monotonic()
        if orders.command and not self._why_unhealthy():
            raise _Trouble("something that Longshift did not start is answering in its place. Stop that first.")
        process = self._spawn(orders.command or orders.start or "")
        while self._is_wanted():
            if (status := process.poll()) is not None and (status or orders.command):
                hint = "" if status else " It must stay in the foreground. For one that does not, give start and stop."
                raise _Trouble(f"its {'command' if orders.command else 'start command'} exited with {status}.{hint}")
            if not (why := self._why_unhealthy() if orders.command or status == 0 else _STILL_STARTING):
                break
            if (waited := time.monotonic() - began) > orders.start_seconds:
                raise _Trouble(f"it was not healthy after {orders.start_seconds} s (start_seconds): {why}.")
            time.sleep(min(0.5, _TICK + waited / 10))
        return process

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        """A busy server may miss a check or two."""
        misses, checked_at = 0, time.monotonic()
        while self._is_wanted():
            if self._orders.command and (status := process.poll()) is not None:
                raise _Trouble(f"its command exited with {status}.")
            if time.monotonic() - checked_at > (1 if misses else _CHECK_EVERY):
                why = self._why_unhealthy()
                misses, checked_at = misses + 1 if why else 0, time.monotonic()
                if misses >= _MOST_MISSES:
                    raise _Trouble(f"it failed {misses} health checks in a row: {why}.")
            time.sleep(0.1)
        self._berth.ready.unlink()

    def _is_wanted(self) -> bool:
        if is_locked(attendance(self._berth.home)):
            self._attended_at = time.monotonic()
        return not self._is_dismissed and time.monotonic() - self._attended_at < self._orders.unattended_seconds

    def _why_unhealthy(self) -> str | None:
        health, address = self._orders.health, urlsplit(self._orders.address)
        if health and not re.match(r"https?://\S+$", health):
            return _why_it_fails(health)
        if health:
            from http.client import HTTPException
            from urllib.request import ProxyHandler, build_opener

            try:
                build_opener(ProxyHandler({})).open(health, timeout=_CHECK_SECONDS).close()
            except OSError as error:
                return f"its health URL failed with {error}"
            except (ValueError, HTTPException) as error:  # Their words may quote the URL, with a key in it.
                return f"its health URL failed with {type(error).__name__}"
            return None
        port = address.port or (443 if address.scheme == "https" else 80)
        with suppress(OSError), socket.create_connection((address.hostname, port), _CHECK_SECONDS):
            return None
        return f"nothing accepts connections at {address.hostname}:{port}"

    def _spawn(self, command: str) -> subprocess.Popen[bytes]:
        """The shell waits for a line, so that it never runs without being on record."""
        marked = {_MARK: str(self._berth.folder)} if self._orders.command else {}
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r _ && exec /bin/sh -c "$0" </dev/null', command],
                env=os.environ | marked,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        record = [process.pid, psutil.boot_time(), _birth_of(psutil.Process(process.pid))]
        self._berth.write(self._berth.session, json.dumps(record))
        with process.stdin as pipe:  # pyright: ignore[reportOptionalContextManager]
            pipe.write(b"\n")
        return process

    def _session(self) -> tuple[int | None, bool]:
        """Its id, unless that has been reused, and whether its first process is still there."""
        pid, boot, birth = json.loads(self._berth.session.read_text())
        if abs(boot - psutil.boot_time()) > _CLOCK_DRIFT:
            return None, False
        try:
            first = psutil.Process(pid)
            return (pid, _lives(first)) if abs(_birth_of(first) - birth) < 1.5 else (None, False)
        except psutil.NoSuchProcess:
            return pid, False

    def _processes(self) -> list[psutil.Process]:
        """A server's workers may leave its session or wipe their environment, but hardly both."""
        (session, _), found = self._session(), []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_ours = os.getsid(process.pid) == session or process.environ().get(_MARK) == str(self._berth.folder)
                found += [process] if is_ours and _lives(process) else []
        return found

    def _end_processes(self) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + self._orders.stop_seconds
            while (processes := self._processes()) and time.monotonic() < deadline:
                for process in processes:
                    with suppress(psutil.Error):
                        process.send_signal(how)
                while any(map(_lives, processes)) and time.monotonic() < deadline:
                    time.sleep(_TICK)
            if not processes:
                return
        raise _Trouble("its processes outlast SIGKILL.")

    def _run_stop(self) -> None:
        """Its status does not decide, because stopping what has died often fails."""
        orders, deadline = self._orders, time.monotonic() + self._orders.stop_seconds
        session, is_running = self._session()
        if session and is_running:  # A start that must not finish after the stop.
            with suppress(ProcessLookupError):
                os.killpg(session, signal.SIGKILL)
        if (status := _wait_or_kill(self._spawn(orders.stop or ""), orders.stop_seconds)) is None:
            raise _Trouble(f"its stop command took over {orders.stop_seconds} s (stop_seconds).")
        while not self._why_unhealthy():
            if status or time.monotonic() > deadline:
                raise _Trouble(f"it is still healthy after its stop command, which exited with {status}.")
            time.sleep(0.1)

    def _with_its_words(self, trouble: str) -> str:
        said = ""
        with suppress(FileNotFoundError), self._log.open("rb") as log:
            log.seek(max(self._earlier_output, self._log.stat().st_size - 300))
            said = " ".join(log.read(300).decode(errors="replace").split())
        return f"{trouble} {self._log} ends: {said}" if said else trouble


def _birth_of(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _lives(process: psutil.Process) -> bool:
    """One whose first thread has ended looks like a zombie while the others still hold its memory."""
    with suppress(psutil.Error):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


def _why_it_fails(health: str) -> str | None:
    with tempfile.TemporaryFile() as errors:
        check = subprocess.Popen(health, shell=True, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True)
        if (status := _wait_or_kill(check, _CHECK_SECONDS)) is None:
            return f"its health command took over {_CHECK_SECONDS} s"
        errors.seek(0)
        said = " ".join(errors.read(200).decode(errors="replace").split())
    return f"its health command exited with {status}{said and f' ({said})'}" if status else None


def _wait_or_kill(process: subprocess.Popen[bytes], seconds: int) -> int | None:
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return None


def main(folder: str, job: str) -> None:
    berth = Berth(Path(folder))
    if orders := berth.orders:
        if (log := Path(orders.log)).exists() and log.stat().st_size > _LARGEST_LOG:
            log.replace(log.with_suffix(".old"))
        keeper = Keeper(berth, orders)
        signal.signal(signal.SIGTERM, keeper.dismiss)
        berth.keeper.write_text(str(os.getpid()))
        keeper.keep() if job == "keep" else keeper.clear()


if __name__ == "__main__":
    main(*sys.argv[1:])
