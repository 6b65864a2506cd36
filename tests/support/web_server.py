"""A small web of our own: a search engine, some pages, and a second server that agents must not reach."""

import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def pdf(text):
    stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 100] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF".encode()


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a status, headers and a body, or a function of the request that gives the body."""

    def __init__(self, address="127.0.0.1", port=0, tls=None):
        super().__init__((address, port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.pages, self.visits, self.heard = {}, [], []
        self.host = f"{address}:{self.server_port}"
        self.url = f"http://{self.host}"

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # Without looking its own name up.
        self.server_name, self.server_port = self.server_address

    def handle_error(self, *_):
        """Clients are cut off on purpose."""

    def serve(self, path, body, kind="text/html", status=200, **headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        self.pages[path] = status, {"Content-Type": kind, **headers}, body.encode() if isinstance(body, str) else body
        return self.url + path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append(self.headers)
        self.server.visits.append(self.path)
        status, headers, body = self.server.pages.get(urlsplit(self.path).path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body(self) if callable(body) else body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(site=None):
    with site or Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        yield site
        site.shutdown()
