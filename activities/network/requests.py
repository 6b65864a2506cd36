"""Sending an HTTP request to addresses that were checked."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

import httpx2


async def send_to(
    http: httpx2.AsyncClient,
    addresses: list[str],
    method: str,
    url: httpx2.URL,
    headers: Mapping[str, str],
    body: bytes | AsyncIterator[bytes] | None = None,
    target: bytes | None = None,
) -> httpx2.Response:
    """The first address that answers gets it, under the URL's name. The response is still to be read."""

    async def send(address: str) -> httpx2.Response:
        extensions = {"sni_hostname": url.raw_host.decode(), "target": target or url.raw_path}
        request = http.build_request(
            method, url.copy_with(host=address), headers=headers, content=body, extensions=extensions
        )
        request.headers["host"] = url.netloc.decode()
        return await http.send(request, stream=True)

    for address in addresses[:-1]:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await send(address)
    return await send(addresses[-1])
