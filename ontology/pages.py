"""What a page links to and shows, and whether that is really there."""

import codecs
import mimetypes
import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from .files import Manifest

PAGE_SUFFIXES = (".html", ".htm", ".md")
_SHOWING = {"src", "poster", "data"}
_MOST_NAMED = 5
_SNIFFED_BYTES = 1 << 20


class _References(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.linked: list[str] = []
        self.shown: list[str] = []
        self.needed: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for name, value in ((name, value) for name, value in attrs if value):
            if name == "href":
                (self.linked if tag in ("a", "area") else self.needed).append(value)
            elif name in _SHOWING:
                (self.needed if tag == "script" else self.shown).append(value)
            elif name == "srcset" and not value.startswith("data:"):
                self.shown += [candidate.split()[0] for candidate in value.split(",") if candidate.strip()]


@dataclass(frozen=True)
class Page:
    linked: set[str]
    shown: set[str]
    broken: list[str]

    @classmethod
    def read(cls, path: str, text: str, files: Manifest) -> "Page":
        if path.lower().endswith(".md"):
            from markdown_it import MarkdownIt

            text = MarkdownIt().enable("table").render(text)
        found = _References()
        found.feed(text)
        local = filter(_is_local, dict.fromkeys([*found.linked, *found.shown, *found.needed]))
        targets = {reference: _resolve(path, reference, files) for reference in local}
        linked, shown = ({t for r in references if (t := targets.get(r))} for references in (found.linked, found.shown))
        return cls(linked, shown, [reference for reference, target in targets.items() if target is None])


def is_hidden(path: str) -> bool:
    return any(part.startswith(".") for part in path.split("/"))


def content_type(path: str, content: bytes | Path, unknown: str = "application/octet-stream") -> str:
    """A charset here overrides the page's own, so it is named only for text that really is UTF-8."""
    kind = mimetypes.guess_type(f"file{PurePosixPath(path).suffix}")[0] or unknown
    if not kind.startswith("text/"):
        return kind
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = file.read(_SNIFFED_BYTES)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(content[:_SNIFFED_BYTES])
    except UnicodeDecodeError:
        return kind
    return f"{kind}; charset=utf-8"


def local_references(html: str, *, with_links: bool) -> list[str]:
    found = _References()
    found.feed(html)
    return list(filter(_is_local, [*found.needed, *found.shown, *found.linked * with_links]))


def _is_local(reference: str) -> bool:
    try:
        parts = urlsplit(reference.strip())
    except ValueError:
        return False
    return bool(parts.path) and not (parts.scheme or parts.netloc)


def _resolve(page: str, reference: str, files: Manifest) -> str | None:
    """A path from the root may mean the workspace, or any folder above the page that is served as the site."""
    wanted, bases = unquote(urlsplit(reference.strip()).path), [posixpath.dirname(page)]
    while wanted.startswith("/") and bases[-1]:
        bases.append(posixpath.dirname(bases[-1]))
    for base in bases:
        place = posixpath.join(base, wanted.lstrip("/"))
        for candidate in map(
            posixpath.normpath, (place, *(posixpath.join(place, n) for n in ("index.html", "README.md")))
        ):
            if candidate in files and files[candidate].kind == "file" and files[candidate].size:
                return candidate
    return None


def some_of(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(name[:200] for name in sorted(names)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
