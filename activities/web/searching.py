"""Web search: the operator's SearXNG if there is one, otherwise DuckDuckGo, which needs no key."""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import httpx2

from ...settings import Settings
from ..network.rules import Rules
from ..workspace.folder import Refused
from .fetching import HEADERS, SECONDS, port_of

_DUCKDUCKGO = "https://html.duckduckgo.com/html/"


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


async def search(query: str, rules: Rules, settings: Settings) -> list[Hit]:
    """A query can carry anything out, so the engine must be a host that the rules allow."""
    engine = httpx2.URL(settings.searxng_url or _DUCKDUCKGO)
    rules.require_listed(engine.raw_host.decode(), port_of(engine))
    try:
        async with httpx2.AsyncClient(headers=HEADERS, timeout=SECONDS, follow_redirects=True) as http:
            if settings.searxng_url:
                return await _searxng(http, settings.searxng_url, query)
            return await duckduckgo(http, _DUCKDUCKGO, query)
    except (httpx2.HTTPError, ValueError) as error:
        raise Refused(f"The search failed: {error or type(error).__name__}") from None


async def _searxng(http: httpx2.AsyncClient, base: str, query: str) -> list[Hit]:
    response = await http.get(f"{base.removesuffix('/search')}/search", params={"q": query, "format": "json"})
    if response.status_code == 403:
        raise Refused("SearXNG refused. Its operator must add `json` to search.formats in its settings.yml.")
    if not response.is_success:
        raise Refused(f"SearXNG answered {response.status_code}.")
    results = response.json().get("results", ())
    return [Hit(hit.get("title") or "", hit["url"], hit.get("content") or "") for hit in results if hit.get("url")]


async def duckduckgo(http: httpx2.AsyncClient, address: str, query: str) -> list[Hit]:
    from lxml import html

    response = await http.post(address, data={"q": query})
    if response.status_code != 200 or not response.text.strip():  # It answers 202 when it wants a captcha solved.
        raise Refused(
            f"DuckDuckGo turned the search away ({response.status_code}). The setting searxng_url avoids that."
        )
    hits = []
    for result in html.fromstring(response.content).find_class("result"):
        for link in result.find_class("result__a")[:1] if "result--ad" not in result.classes else ():
            target = link.get("href", "")
            snippet = " ".join(part.text_content() for part in result.find_class("result__snippet"))
            hits.append(Hit(link.text_content(), parse_qs(urlsplit(target).query).get("uddg", [target])[0], snippet))
    return hits
