"""The Studio's files, and Markdown as a tree that it can show without parsing any HTML."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from fastapi import APIRouter, Request, Response
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import Field, model_validator

from ...ontology.base import Public
from ...ontology.errors import NotFound
from .context import CHANGES_NOTHING

_MOST_CHARACTERS = 100_000
_DEEPEST = 40
_PARSER = MarkdownIt("js-default")  # With tables, and without HTML.

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "media-src 'self'",
    "connect-src 'self'",
    "frame-src 'self'",
    "frame-ancestors 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",  # With no policy to make them, innerHTML and its kin throw.
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

_FOLDER = Path(__file__).parents[1] / "studio"
_KINDS = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {file.relative_to(_FOLDER).as_posix(): file for file in _FOLDER.rglob("*") if file.suffix in _KINDS}
# Named at once, the shared modules load side by side, and not one level of imports after another.
_PRELOADS = ", ".join(f"</studio/{name}>; rel=modulepreload" for name in _FILES if name.startswith(("core/", "ui/")))

router = APIRouter(prefix="/api", tags=["Studio"])
public = APIRouter(include_in_schema=False)


@public.get("/")
async def index(request: Request) -> Response:
    response = await asset("index.html", request)
    response.headers["Link"] = _PRELOADS
    return response


@public.get("/studio/{path:path}")
async def asset(path: str, request: Request) -> Response:
    """A page takes some fifty small files. Reading one here is quicker than StaticFiles' trips to a thread."""
    if not (file := _FILES.get(path)):
        raise NotFound(f"The Studio has no file {path!r}.")
    content = file.read_bytes()
    headers = _HEADERS | {"ETag": (tag := f'"{hashlib.sha256(content).hexdigest()[:32]}"')}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_KINDS[file.suffix])


class Texts(Public):
    texts: Annotated[list[str], Field(max_length=200)]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if sum(map(len, self.texts)) > _MOST_CHARACTERS:
            raise ValueError(f"the texts are over {_MOST_CHARACTERS:,} characters in all")
        return self


class Element(Public):
    tag: str
    children: list["Element | str"]
    href: str | None = None
    start: int | None = None


@router.post("/markdown", response_model_exclude_none=True, openapi_extra=CHANGES_NOTHING)
def markdown(body: Texts) -> list[list[Element | str]]:
    """Each text as elements and strings. HTML stays text, an image becomes a link, and only web links are kept."""
    return [_tree(text) for text in body.texts]


def _tree(text: str) -> list[Element | str]:
    path: list[list[Element | str]] = [[]]  # The children of each element that is open.
    room = 3 * len(text)  # For addresses: one long reference could otherwise be repeated without end.
    for token in _flat(_PARSER.parse(text)):
        if token.nesting < 0:
            path.pop()
            continue
        address, start = str(token.attrs.get("href", "")), token.attrs.get("start")
        room -= len(address)
        is_unfit_link = token.tag == "a" and (room < 0 or not address.lower().startswith(("http://", "https://")))
        if not token.tag or token.type == "softbreak":
            path[-1].append(token.content or "\n" * bool(token.tag))
        elif token.nesting and (token.hidden or is_unfit_link or len(path) > _DEEPEST):
            path.append(path[-1])  # Its children take its place.
        else:
            tag = "pre" if token.type in ("fence", "code_block") else token.tag
            children: list[Element | str] = [token.content] if token.content else []
            element = Element(tag=tag, children=children, href=address or None, start=int(start) if start else None)
            path[-1].append(element)
            path += [element.children] * token.nesting
    return path[0]


def _flat(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from _flat(token.children or [])
        elif token.type == "image":
            yield Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
            yield Token("text", "", 0, content=token.content or "image")
            yield Token("link_close", "a", -1)
        else:
            yield token
