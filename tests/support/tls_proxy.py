"""A front for a Temporal server that asks what Temporal Cloud asks: TLS, with an API key or a client certificate."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAME = "temporal.test"
_PREFACE, _HEADERS = 24, 1


def make_certificates(folder):
    """NAME.pem and NAME.key for `ca`, and for a `server` and a `client` that it vouches for."""
    now, keys = (
        datetime.now(UTC),
        {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client")},
    )
    for name, key in keys.items():
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={who}") for who in ("ca", name))
        valid = now - timedelta(hours=1), now + timedelta(hours=1)
        certificate = (
            x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *valid)
            .add_extension(x509.BasicConstraints(ca=name == "ca", path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
            .sign(keys["ca"], hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
        (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


class TlsProxy:
    """With no `api_key`, it wants a client certificate. A call with another key ends its connection."""

    def __init__(self, upstream, folder, api_key=None):
        self._upstream, self.api_key, self.methods = upstream.split(":"), api_key, set()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
        self._tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        self._tls.set_alpn_protocols(["h2"])
        self._tls.verify_mode = ssl.CERT_NONE if api_key else ssl.CERT_REQUIRED

    @asynccontextmanager
    async def listening(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()

    async def _serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(*self._upstream)
        replies, decoder = asyncio.create_task(_copy(from_server, to_client)), hpack.Decoder()
        with suppress(OSError, asyncio.IncompleteReadError):
            to_server.write(await from_client.readexactly(_PREFACE))
            while head := await from_client.readexactly(9):
                body = await from_client.readexactly(int.from_bytes(head[:3]))
                if head[3] == _HEADERS:
                    headers = dict(decoder.decode(body))
                    if self.api_key and headers.get("authorization") != f"Bearer {self.api_key}":
                        break
                    self.methods.add(headers[":path"].rpartition("/")[2])
                to_server.write(head + body)
        replies.cancel()
        to_server.close()
        to_client.close()


async def _copy(source, target):
    with suppress(OSError):
        while chunk := await source.read(1 << 16):
            target.write(chunk)
