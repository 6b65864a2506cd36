"""What both peers get inside their sandbox: the job, the way to the model, and the same tools."""

import json
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

JOB = json.loads(sys.argv[1])
INSTRUCTIONS = (
    "Do exactly what the request asks, with the names and the output format that it gives. Write complete, working "
    "files, never placeholders. Read a file with read_file before you use or change it. A file exists only once you "
    "have saved it with write_file. Paths are relative to the current folder."
)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class _ToTheMeter(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        with socket.socket(socket.AF_UNIX) as meter:
            meter.connect("/meter/socket")
            threading.Thread(target=_copy, args=[self.request, meter], daemon=True).start()
            _copy(meter, self.request)


def model_url() -> str:
    """The sandbox has only its own loopback, so a port there is joined to the meter's socket."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _ToTheMeter)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}/v1"


def _file(path: str) -> Path:
    """Small models like to start a path with a slash, which is forgiven."""
    return Path(path.strip().removeprefix("/workspace/").lstrip("/"))


def read_file(path: str) -> str:
    """Return the text of a file.

    Args:
        path: The file's name.
    """
    return _file(path).read_text()


def write_file(path: str, content: str) -> str:
    """Create a file, or replace its text.

    Args:
        path: The file's name.
        content: The whole text of the file.
    """
    _file(path).parent.mkdir(parents=True, exist_ok=True)
    _file(path).write_text(content)
    return f"Saved {path}."


def run_command(command: str) -> str:
    """Run a shell command and return its output.

    Args:
        command: The command, such as ls.
    """
    ran = subprocess.run(["timeout", "60", "bash", "-c", command], capture_output=True, text=True, errors="replace")
    return f"{(ran.stdout + ran.stderr)[-4000:]}\nExit status {ran.returncode}."


TOOLS = (read_file, write_file, run_command)
