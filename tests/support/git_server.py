"""Git as tests use it: on folders, and behind HTTP with a password."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def git(folder, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "init.defaultBranch=main"
    done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def repository(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for command in ("init", "add -A", "commit -m First"):
        git(folder, *command.split())
    return folder


@contextmanager
def served(root, password):
    """The repositories in a folder, through `git http-backend`."""
    expected = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            given = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = b'Status: 401\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n'
            if self.headers.get("Authorization") == expected:
                path, _, query = self.path.partition("?")
                request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
                request |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "REMOTE_USER": "me"}
                variables = os.environ | request | {"GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1"}
                reply = subprocess.run(["git", "http-backend"], input=given, env=variables, capture_output=True).stdout
            status = reply[8:11] if reply.startswith(b"Status: ") else b"200"
            self.wfile.write(b"HTTP/1.0 %s \r\n%s" % (status, reply))

        do_GET = do_POST = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
