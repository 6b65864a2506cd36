"""Fetching a page or a document, and making it readable."""

import asyncio
import io
from collections.abc import Sequence
from dataclasses import dataclass

import httpx2

from ...ontology.credentials import Credential, Scrubber, headers_for
from ...ontology.hosts import canonical
from ...settings import Settings
from ..network.requests import send_to
from ..network.rules import Rules
from ..network.trust import verification
from ..workspace.folder import Refused

HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Longshift)"}
SECONDS = 60

_MOST_REDIRECTS = 8
_MOST_PDF_PAGES = 200
_LARGEST_PAGE = 5 * 2**20


@dataclass(frozen=True)
class Document:
    url: str
    media_type: str
    encoding: str | None
    content: bytes

    @property
    def is_pdf(self) -> bool:
        return b"%PDF-" in self.content[:1024]

    def readable(self) -> str:
        if self.is_pdf:
            return _pdf_text(self.content)
        if b"\x00" in self.content[:1024]:
            raise Refused(f"That is not a text, but {self.media_type or 'binary data'}.")
        text = self.content[:_LARGEST_PAGE].decode(self.encoding or "utf-8", errors="replace")
        if "html" not in self.media_type:
            return text
        import trafilatura

        page = self.content[:_LARGEST_PAGE] if self.encoding is None else text
        main = trafilatura.extract(page, url=self.url, output_format="markdown", include_links=True, favor_recall=True)
        return main or trafilatura.html2txt(page)


def _pdf_text(content: bytes) -> str:
    import pypdf

    try:
        return "\n\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages[:_MOST_PDF_PAGES])
    except Exception as error:  # A damaged PDF can make the reader raise almost anything.
        raise Refused(f"The PDF cannot be read: {error}") from None


def port_of(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


async def fetch(address: str, rules: Rules, credentials: Sequence[Credential], settings: Settings) -> Document:
    """Raises Denied where the rules stand in the way, after a redirect too."""
    try:
        async with asyncio.timeout(SECONDS):
            url = httpx2.URL(address.strip())
            for _ in range(_MOST_REDIRECTS + 1):
                if isinstance(answer := await _get(url, rules, credentials, settings), Document):
                    return answer
                url = url.join(answer)
    except TimeoutError:
        raise Refused(f"The fetch took over {SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise Refused(f"The fetch failed: {Scrubber(credentials).text(str(error) or type(error).__name__)}") from None
    raise Refused(f"The address redirects more than {_MOST_REDIRECTS} times.")


async def _get(url: httpx2.URL, rules: Rules, credentials: Sequence[Credential], settings: Settings) -> Document | str:
    """The document, or where it has moved to. A proxy would resolve the name itself, so none is used."""
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused("Only http and https addresses can be fetched.")
    host, port, scrubber = canonical(url.raw_host.decode()), port_of(url), Scrubber(credentials)
    try:
        addresses = await rules.addresses(host, port)
    except OSError:
        raise Refused(f"The host {url.host} was not found.") from None
    headers = HEADERS | headers_for(credentials, url.scheme, host, port)
    async with httpx2.AsyncClient(
        verify=verification(), trust_env=False, timeout=httpx2.Timeout(SECONDS, connect=10)
    ) as http:
        response = await send_to(http, addresses, "GET", url, headers)
        if response.has_redirect_location:
            return scrubber.text(response.headers["location"])
        if not response.is_success:
            raise Refused(f"The server answered {response.status_code} {scrubber.text(response.reason_phrase)}.")
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > settings.max_file_mb << 20:
                raise Refused(f"The document is over {settings.max_file_mb} MB (max_file_mb).")
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Document(
        str(url), media_type, response.charset_encoding and response.encoding, scrubber.whole(bytes(content))
    )
