"""A certificate authority that one sandbox trusts. Its key lives only in the warden's memory."""

import ipaddress
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ....ontology.hosts import is_address


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


class Authority:
    _NAME = "Longshift sandbox authority"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key, self._host_key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)  # pyright: ignore[reportCallIssue]
        self.certificate = self._issue(self._NAME, self._key, x509.BasicConstraints(True, 0), signs_certificates)

    def context_for(self, host: str) -> ssl.SSLContext:
        name = x509.IPAddress(ipaddress.ip_address(host)) if is_address(host) else x509.DNSName(host)
        certificate = self._issue("Longshift warden", self._host_key, x509.SubjectAlternativeName([name]))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file:  # It can only be loaded from a file.
            file.write(self._host_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate)
            context.load_cert_chain(file.name)
        return context

    def _issue(self, subject: str, key: ec.EllipticCurvePrivateKey, *critical: x509.ExtensionType) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            *(_name(self._NAME), _name(subject), key.public_key(), x509.random_serial_number()),
            *(now.replace(tzinfo=None) + timedelta(days=days) for days in (-1, 365)),  # pyright: ignore
        )
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)
