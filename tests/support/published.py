"""A small app for agents to write, and a way to visit what is published."""

import httpx2

APP = """
import http.server, os, pathlib

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/die":
            os._exit(7)
        if self.path == "/broken":
            return self.send_error(500)
        super().do_GET()

    def do_POST(self):
        notes = pathlib.Path(os.environ["DATA_DIR"], "notes")
        with notes.open("ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(notes.read_bytes())

pathlib.Path("pid").write_text(os.urandom(8).hex())
print("Listening")
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


def visit(url, path="/", method="GET", **more):
    """By address, since not every resolver knows `.localhost`. None if nothing listens."""
    address = httpx2.URL(url)
    more["headers"] = {"Host": address.netloc.decode()} | more.get("headers", {})
    try:
        return httpx2.request(method, f"http://127.0.0.1:{address.port}{path}", trust_env=False, timeout=30, **more)
    except httpx2.TransportError:
        return None


def text_at(url, path="/"):
    return answer.text if (answer := visit(url, path)) is not None and answer.is_success else None
