"""Cutting a document into passages that know where they stand: under which heading, on which lines or page."""

import io
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...ontology.content import one_line
from ...ontology.errors import BadInput
from ...ontology.files import printable
from ...ontology.knowledge import Passage

LONGEST = 900  # Characters. With its heading, a passage of prose then fits a small model's 256 tokens.
MARKDOWN, HTML, PDF = (".md", ".markdown", ".mdx"), (".html", ".htm", ".xhtml"), ".pdf"

_MOST_PASSAGES = 20_000
_FRONT_MATTER = re.compile(r"\A---\n.*?\n(---|\.\.\.)\n", re.DOTALL)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^-]{0,200}?[A-Za-z0-9+/]{40}")
_NOT_CONTENT = """
//head | //script | //style | //nav | //template | //svg | //noscript | //*[@role = 'navigation']
| //*[@class = 'toc' or @class = 'navheader' or @class = 'navfooter' or @class = 'headerlink']
"""
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARAGRAPHS = ("p", "pre", "tr", "li", "dd", "div", "section", "article", "blockquote", "figcaption", "caption")


class Unreadable(BadInput):
    """Its message follows the file's name."""


class _Line(NamedTuple):
    text: str
    number: int | None = None


class _Outline:
    def __init__(self) -> None:
        self._open: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self._open = {above: name for above, name in self._open.items() if above < level}
        self._open[level] = one_line(title, 100)

    def __str__(self) -> str:
        return " > ".join(filter(None, list(self._open.values())[-3:]))


def storable(text: str) -> str:
    """Postgres takes neither NUL nor half a character."""
    return re.sub(r"\r\n?", "\n", printable(text)).replace("\x00", "")


def passages_of(name: str, content: bytes) -> list[Passage]:
    """Raises Unreadable."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix == PDF:
        passages = list(_pdf(content))
    else:
        if _PRIVATE_KEY.search(text := _decoded(content)):
            raise Unreadable("holds a private key")
        passages = list(_html(text) if suffix in HTML else markdown(text) if suffix in MARKDOWN else _plain(text))
    if len(passages) > _MOST_PASSAGES:
        raise Unreadable(f"has over {_MOST_PASSAGES:,} passages")
    return passages


def _decoded(content: bytes) -> str:
    from charset_normalizer import from_bytes

    if b"\x00" not in content:
        with suppress(UnicodeDecodeError):
            return storable(content.decode("utf-8-sig"))
    if (best := (guesses := from_bytes(content)).best()) is None or "\x00" in str(best):
        raise Unreadable("is not text")
    # A short text fits many encodings equally well, of which Windows's western one is the most common.
    as_good = (guess for guess in guesses if guess.chaos <= best.chaos and guess.coherence >= best.coherence)
    best = next((guess for guess in as_good if "cp1252" in guess.could_be_from_charset), best)
    return storable(str(best).removeprefix("\ufeff"))


def _numbered(text: str) -> list[_Line]:
    # Not `splitlines`, which also breaks at form feeds, where editors do not.
    return [_Line(line, number) for number, line in enumerate(text.split("\n"), 1)]


def _plain(text: str) -> Iterator[Passage]:
    return _packed(_numbered(text))


def markdown(text: str) -> Iterator[Passage]:
    from markdown_it import MarkdownIt

    # Front matter would be taken for a rule and a heading.
    body = _FRONT_MATTER.sub(lambda matter: "\n" * matter[0].count("\n"), text)
    tokens = MarkdownIt().disable("inline").parse(body)
    lines, outline, start, has_text = _numbered(text), _Outline(), 0, False
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.map and token.level == 0:
            for passage in _packed(lines[start : token.map[0]], heading=str(outline)):
                has_text = True
                yield passage
            outline.enter(int(token.tag[1]), tokens[index + 1].content)
            start = token.map[1]
    rest = list(_packed(lines[start:], heading=str(outline)))
    yield from rest if rest or has_text else _packed(lines)  # Headings may be all that it says.


def _html(text: str) -> Iterator[Passage]:
    from lxml import etree, html  # pyright: ignore[reportAttributeAccessIssue]

    try:
        page = html.document_fromstring(text.encode(), html.HTMLParser(encoding="utf-8", remove_comments=True))
    except etree.ParserError:  # It is empty.
        return
    outline, said = _Outline(), list[str]()
    outline.enter(1, page.findtext(".//title") or "")
    for element in page.xpath(_NOT_CONTENT):
        if element.getparent() is not None:
            element.drop_tree()

    def section() -> Iterator[Passage]:
        joined = re.sub(r"\n(\s*\n)+", "\n\n", storable("".join(said)))
        said.clear()
        return _packed(map(_Line, joined.split("\n")), heading=str(outline))

    def say(words: str | None) -> None:
        if words and not inside["pre"]:
            words = re.sub(r"\s+", " ", words)
            words = words.lstrip() if not said or said[-1][-1].isspace() else words
        said.extend(filter(None, [words]))

    inside, walk = {"pre": 0, "tr": 0}, etree.iterwalk(page, events=("start", "end"))
    for event, element in walk:
        if element.tag in inside:
            inside[element.tag] += 1 if event == "start" else -1
        if element.tag in _PARAGRAPHS:  # A table's row stays in one piece.
            say(" ") if inside["tr"] else said.append("\n\n")
        if event == "end":
            said.extend({"td": [" | "], "th": [" | "], "br": ["\n"], "dt": [": "]}.get(element.tag, []))
            say(element.tail)
        elif element.tag in _HEADINGS:
            yield from section()
            outline.enter(int(element.tag[1]), storable(element.text_content()))
            walk.skip_subtree()
        else:
            say(element.text if isinstance(element.tag, str) else None)
    yield from section()


def _pdf(content: bytes) -> Iterator[Passage]:
    import pypdf

    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages]
    except Exception as error:  # A damaged PDF can make the reader raise almost anything.
        raise Unreadable(f"cannot be read as a PDF: {one_line(storable(str(error)), 200)}") from None
    if not any(map(str.strip, pages)):
        raise Unreadable("has no text. A scan needs OCR first")
    for number, text in enumerate(pages, 1):
        yield from _packed(map(_Line, storable(text).split("\n")), page=number)


def _pieces(lines: Iterable[_Line]) -> Iterator[_Line]:
    for line in lines:
        if len(text := line.text.rstrip()) <= LONGEST:
            yield _Line(text, line.number)
            continue
        for sentence in re.split(r"(?<=[.!?]) +", text):
            for start in range(0, len(sentence), 20 * LONGEST):  # Wrapping one huge word takes quadratic time.
                parts = textwrap.wrap(sentence[start : start + 20 * LONGEST], LONGEST)
                yield from (_Line(part, line.number) for part in parts)


def _packed(lines: Iterable[_Line], **place: Any) -> Iterator[Passage]:
    """As many lines as fit, ending with a paragraph where that leaves the passage a third full."""

    def passage(taken: list[_Line]) -> Iterator[Passage]:
        if written := [line for line in taken if line.text]:
            text = "\n".join(line.text for line in taken).strip("\n")
            yield Passage(text=text, first_line=written[0].number, last_line=written[-1].number, **place)

    held, size, paragraph_end = list[_Line](), 0, 0
    for line in _pieces(lines):
        while held and size + len(line.text) > LONGEST:
            cut = paragraph_end if paragraph_end and line.text else len(held)
            yield from passage(held[:cut])
            held, paragraph_end = held[cut:], 0
            size = sum(len(kept.text) + 1 for kept in held)
        held.append(line)
        size += len(line.text) + 1
        if not line.text and size > LONGEST / 3:
            paragraph_end = len(held)
    yield from passage(held)
