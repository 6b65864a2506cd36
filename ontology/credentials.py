"""A credential: a secret, the header that carries it, and the only places that it may be sent to."""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from .hosts import HostPattern, pattern

SECRET = "{secret}"
ANY_HEADER = "*"  # Whichever a program has put the placeholder in.
_PORTS = {"https": 443, "http": 80}


def origin(entry: str) -> tuple[str, HostPattern]:
    """A bare host means HTTPS on its usual port, so that an agent cannot have a secret sent in the clear."""
    scheme, _, host = entry.strip().lower().removesuffix("/").rpartition("://")
    if (scheme := scheme or "https") not in _PORTS:
        raise ValueError(f"{entry!r} is neither http nor https.")
    found = pattern(host)
    if not isinstance(found.host, str) and found.host.num_addresses > 1:
        raise ValueError(f"{entry!r} is a range. A credential is for named hosts or single addresses.")
    return scheme, found._replace(port=found.port or _PORTS[scheme])


@dataclass(frozen=True)
class Credential:
    hosts: tuple[str, ...]
    header: str
    template: str  # The header's value, with SECRET in the secret's place.
    variable: str | None  # Set to a placeholder in sandboxes, for programs that will not start without it.
    secret: str = field(repr=False)
    mcp_url: str | None = None  # An MCP server that gets it, although commands that reach the same host do not.

    @property
    def placeholder(self) -> str:
        return f"added-by-longshift-for-{self.variable}-on-the-way-out"

    @property
    def value(self) -> str:
        value = self.template.replace(SECRET, self.secret)
        scheme, _, rest = value.partition(" ")
        is_user_and_password = scheme.lower() == "basic" and ":" in rest
        return f"Basic {base64.b64encode(rest.encode()).decode()}" if is_user_and_password else value

    def scheme_at(self, host: str, port: int) -> str | None:
        return next((scheme for scheme, place in map(origin, self.hosts) if place.covers(host, port)), None)

    @property
    def spellings(self) -> set[bytes]:
        """The forms in which a service might say the secret back."""
        secret, escaped = self.secret, json.dumps(self.secret)[1:-1]
        encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
        forms = {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""), encoded}
        return {form.encode() for form in (*forms, self.value.rpartition(" ")[2]) if len(form) >= len(secret)}


def headers_for(
    credentials: Iterable[Credential], scheme: str, host: str, port: int | None, sent: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Those to add or replace in a request that has the headers `sent`."""
    headers: dict[str, str] = {}
    for credential in (c for c in credentials if c.scheme_at(host, port or _PORTS[scheme]) == scheme):
        if credential.header != ANY_HEADER:
            headers[credential.header.lower()] = credential.value
            continue
        for name, value in (sent or {}).items():
            if credential.placeholder in value:
                headers[name] = headers.get(name, value).replace(credential.placeholder, credential.value)
    return headers


def headers_for_server(credentials: Iterable[Credential], url: str) -> dict[str, str]:
    return {c.header.lower(): c.value for c in credentials if c.mcp_url and c.mcp_url.rstrip("/") == url.rstrip("/")}


class Scrubber:
    """Blanks secrets out of a stream, wherever its chunks are cut. Lengths stay the same."""

    def __init__(self, credentials: Iterable[Credential]) -> None:
        self._secrets = sorted({form for c in credentials for form in c.spellings}, key=len, reverse=True)
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"*" * len(secret))
        return data

    def text(self, text: str) -> str:
        return self.whole(text.encode(errors="replace")).decode()

    def feed(self, chunk: bytes) -> bytes:
        """An end that could be the start of a secret is held back until the next chunk."""
        data = self.whole(self._held + chunk)
        held = max((n for s in self._secrets for n in range(1, len(s)) if data.endswith(s[:n])), default=0)
        self._held = data[len(data) - held :]
        return data[: len(data) - held]

    def rest(self) -> bytes:
        return self._held
