"""Opening a previewed page as a browser would, but for its scripts."""

import asyncio
import time
from urllib.parse import urljoin

import aiohttp

from ...ontology.content import one_line
from ...ontology.pages import local_references
from .previews import PROBE_HEADER

_MOST_FETCHED = 50
_LARGEST_READ = 1 << 20
_SECONDS = 15
_SERVER_START_SECONDS = 5


async def problems_of(port: int, page: str, *, is_static: bool) -> list[str]:
    """What fails among the page and what it loads. A server's links are not followed, since that may change things."""
    origin, timeout = f"http://127.0.0.1:{port}", aiohttp.ClientTimeout(_SECONDS)
    async with aiohttp.ClientSession(headers={PROBE_HEADER: "1"}, timeout=timeout) as session:

        async def fetch(path: str) -> tuple[int, str]:
            try:
                async with session.get(origin + path, allow_redirects=False) as got:
                    try:
                        content = await got.content.readexactly(_LARGEST_READ)
                    except asyncio.IncompleteReadError as whole:
                        content = whole.partial
                    return got.status, content.decode(errors="replace")
            except (aiohttp.ClientError, TimeoutError, ValueError):
                return 504, f"No whole answer came within {_SECONDS} s."

        deadline = time.monotonic() + _SERVER_START_SECONDS  # It may have been started a moment ago.
        while (answer := await fetch(page))[0] == 502 and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
        if answer[0] >= 400:
            return [f"GET {page} gave status {answer[0]}: {one_line(answer[1], 300)}"]
        found = await asyncio.to_thread(local_references, answer[1], with_links=is_static)
        paths = [path for path in dict.fromkeys(urljoin(page, one.strip()) for one in found) if path.startswith("/")]
        answers = zip(paths, await asyncio.gather(*map(fetch, paths[:_MOST_FETCHED])), strict=False)
    return [f"GET {one_line(path, 200)} gave status {status}" for path, (status, _) in answers if status >= 400]
