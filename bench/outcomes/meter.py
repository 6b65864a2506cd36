"""The proxy through which every system reaches the model. It counts tokens, keeps the allowance and sets the seed."""

import json
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2

from .model import Model

_SPENT = {"error": {"message": "The token allowance is spent.", "code": "insufficient_quota"}}
_BAD_REQUEST = (400, 413, 422)
_BYTES_PER_TOKEN = 4


@dataclass
class Meter:
    model: Model
    allowance: int  # Of generated tokens, so that a long system prompt costs a peer none of it.
    seed: int
    log: Path
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    outage: str | None = None
    # Requests take turns, or two at once could each spend what is left.
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_spent(self) -> bool:
        return self.output_tokens >= self.allowance

    def limited(self, body: dict[str, Any]) -> dict[str, Any]:
        is_openai = urlsplit(self.model.base_url).hostname == "api.openai.com"
        asked = [body.pop(name, None) for name in ("max_tokens", "max_completion_tokens")]
        cap = min(filter(None, [*asked, self.allowance - self.output_tokens]))
        # With one seed throughout, a repeated request could only repeat its answer.
        body |= {"max_completion_tokens" if is_openai else "max_tokens": cap, "seed": self.seed * 1000 + self.requests}
        return body | ({"stream_options": {"include_usage": True}} if body.get("stream") else {})

    def count(self, body: dict[str, Any], answer: bytes) -> None:
        lines = [line[5:] for line in answer.splitlines() if line.startswith(b"data:") and b"{" in line]
        chunks = [json.loads(line) for line in (lines if body.get("stream") else [answer])]
        parts = [c.get("delta") or c.get("message") or {} for chunk in chunks for c in chunk.get("choices") or ()]
        said = "".join((part.get("content") or "") + str(part.get("tool_calls") or "") for part in parts)
        # Ollama reports no usage for a reply that it broke off.
        usage = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), {})
        self.requests += 1
        self.input_tokens += usage.get("prompt_tokens") or len(json.dumps(body["messages"])) // _BYTES_PER_TOKEN
        self.output_tokens += usage.get("completion_tokens") or len(said) // _BYTES_PER_TOKEN + 1
        with self.log.open("a") as log:
            print(json.dumps({"request": body, "reply": said, "usage": usage}), file=log)


class _Handler(BaseHTTPRequestHandler):
    meter: Meter

    def do_GET(self) -> None:
        """Clients ask what kind of server this is."""
        with suppress(httpx2.HTTPError):
            self._answer(self._forward(None))

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.meter.turn:
            try:
                self._answer(self._complete(body))
            except httpx2.HTTPError as error:
                self.meter.outage = str(error)

    def _complete(self, body: dict[str, Any]) -> httpx2.Response:
        meter = self.meter
        if self.path != "/v1/chat/completions":
            return httpx2.Response(404, json={"error": {"message": "Only chat completions are metered."}})
        if not meter.is_spent:
            response = self._forward(body := meter.limited(body))
            is_outage = response.status_code not in (200, *_BAD_REQUEST)
            meter.outage = f"{response.status_code} {response.text[:200]}" if is_outage else None
            if response.is_success:
                meter.count(body, response.content)
            # A reply that the allowance cut short is withheld, or half a file could overwrite a good one.
            if not meter.is_spent:
                return response
        return httpx2.Response(402, json=_SPENT)

    def _forward(self, body: dict[str, Any] | None) -> httpx2.Response:
        model, is_versioned = self.meter.model, self.path.startswith("/v1/")
        url = model.base_url + self.path[3:] if is_versioned else model.base_url.removesuffix("/v1") + self.path
        headers = {"Authorization": f"Bearer {model.api_key}"} if model.api_key else {}
        return httpx2.request(self.command, url, json=body, headers=headers, timeout=None)

    def _answer(self, response: httpx2.Response) -> None:
        with suppress(OSError):  # A client that has hung up still pays.
            self.send_response_only(response.status_code)
            self.send_header("Content-Type", response.headers.get("content-type", "application/json"))
            self.end_headers()
            self.wfile.write(response.content)


@contextmanager
def serving(meter: Meter, socket: Path | None = None) -> Iterator[str]:
    """Yields the address: a local URL, or the given socket, which a sandbox without network can reach."""
    handler = type("Handler", (_Handler,), {"meter": meter})
    if socket:
        server, address = socketserver.ThreadingUnixStreamServer(str(socket), handler), str(socket)
    else:
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
        address = f"http://127.0.0.1:{server.server_address[1]}/v1"
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
