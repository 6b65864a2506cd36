"""The site that a connection's first bytes ask for. One address often serves thousands."""

import re
import ssl
from contextlib import suppress
from functools import cache

_TLS_HANDSHAKE = b"\x16"
_REQUEST_LINE = re.compile(rb"\s*[A-Z]+ \S+ HTTP/1\.\d\r?\n")
_METHODS = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS ")
_HOST = re.compile(rb"^host:[ \t]*([^:\s]*)", re.IGNORECASE | re.MULTILINE)


@cache
def _listener() -> tuple[ssl.SSLContext, list[str]]:
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), list[str]()
    context.sni_callback = lambda _, name, __: heard.extend(filter(None, [name]))
    return context, heard


def sites_in(greeting: bytes) -> list[str] | None:
    """None if more bytes are needed. Protocols other than TLS and HTTP name no site."""
    if greeting.startswith(_TLS_HANDSHAKE):
        (context, heard), incoming = _listener(), ssl.MemoryBIO()
        heard.clear()
        incoming.write(greeting)
        with suppress(ssl.SSLError):  # With no certificate, the handshake fails just after the name is read.
            try:
                context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
            except ssl.SSLWantReadError:
                return None
        return [name.lower().removesuffix(".") for name in heard]
    if _REQUEST_LINE.match(greeting):
        head, *rest = re.split(rb"\n\r?\n", greeting.lstrip(), maxsplit=1)
        return [name.decode("latin-1").lower().removesuffix(".") for name in _HOST.findall(head)] if rest else None
    line = greeting.lstrip()
    return None if b"\n" not in line and any(method.startswith(line[: len(method)]) for method in _METHODS) else []
