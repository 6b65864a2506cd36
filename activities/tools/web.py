"""Tools that look things up. Each says which addresses it really saw, for the evidence gate."""

import asyncio

from pydantic import Field

from ...ontology.content import one_line
from ...ontology.gates import addresses_in
from ..network.rules import Rules
from ..web.fetching import Document, fetch
from ..web.searching import search
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool
from .writing import replacing_whole

_MOST_HITS = 8


class WebSearch(Arguments):
    query: str = Field(min_length=1, max_length=500)


class WebFetch(Arguments):
    url: str
    offset: int | None = Field(default=None, ge=0)
    """The character to start from."""


class DownloadPdf(Arguments):
    url: str
    path: str


def _rules(context: Context) -> Rules:
    return context.run.stations[context.agent.sandbox].rules(context.services.settings.allowed_hosts)


async def _fetch(context: Context, url: str) -> Document:
    credentials = await context.services.store.access.credentials(context.agent.binding.vaults)
    return await fetch(url, _rules(context), list(credentials.values()), context.services.settings)


@tool(WebSearch, group="research", security="Elevated", effect=Effect.READ_ONLY)
async def web_search(context: Context, arguments: WebSearch) -> Result:
    """Search the web, and get titles, addresses and snippets."""
    hits = (await search(arguments.query, _rules(context), context.services.settings))[:_MOST_HITS]
    width = min(400, context.max_bytes // (2 * _MOST_HITS) + 20)
    text = "\n\n".join(f"{one_line(hit.title, width)}\n{hit.url}\n{one_line(hit.snippet, width)}" for hit in hits)
    return Result(text or "[No results.]", sources=[hit.url for hit in hits])


@tool(WebFetch, group="research", security="Elevated", effect=Effect.READ_ONLY)
async def web_fetch(context: Context, arguments: WebFetch) -> Result:
    """Read a web page or a PDF as text."""
    document = await _fetch(context, arguments.url)
    text, start = await asyncio.to_thread(document.readable), arguments.offset or 0
    shown = text[start:][: context.max_bytes].encode(errors="replace")[: context.max_bytes].decode(errors="ignore")
    more = f"\n[There is more. Go on with offset={start + len(shown)}.]" * (start + len(shown) < len(text))
    return Result((shown or "[No text.]") + more, sources=[arguments.url.strip(), document.url, *addresses_in(shown)])


@tool(DownloadPdf, group="research", security="Elevated", effect=Effect.FILE_CHANGE)
async def download_pdf(context: Context, arguments: DownloadPdf) -> Result:
    """Save a PDF from the web into the workspace. To read one, use web_fetch."""
    document = await _fetch(context, arguments.url)
    if not document.is_pdf:
        raise Refused(f"That is not a PDF, but {document.media_type or 'something else'}. Nothing was saved.")
    change = await replacing_whole(context, arguments.path, document.content)
    sources = [arguments.url.strip(), document.url]
    return Result(f"Saved {change.path} ({len(change.content)} bytes).", change=change, sources=sources)
