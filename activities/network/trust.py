"""The certificate authorities that this machine trusts. Agents' connections leave from it, so they trust the same."""

import ssl
from functools import cache
from pathlib import Path


def authorities() -> Path:
    import certifi

    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


@cache
def verification() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=authorities())
