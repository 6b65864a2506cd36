"""Splitting a long text where a speaker would pause."""

import re

# From the best place to break to the worst. Some scripts put no space after their marks.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"[.!?…][\"'”’)\]]* |[。！？।]",  # noqa: RUF001
        r"[,;:—] |[，、；]",  # noqa: RUF001
        r" ",
    )
]

# Each keeps its group `words`. A lone mark, as in 2 * 3 or C#, is meant to be heard.
_MARKDOWN = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^ {0,8}(#{1,6}|[*>]) +(?P<words>)",
        r"\[(?P<words>[^][\n]+)\]\([^()\s]+\)",
        r"(?P<mark>\*\*|`)(?P<words>[^\s*`][^*`]*)(?P=mark)",
        r"(?<![\w*])(?P<mark>\*|__?)(?P<words>[^\s*_][^*_]*)(?P=mark)(?!\w)",
    )
]


def without_markdown(text: str) -> str:
    """Scripts are written in Markdown, and a voice would say "asterisk"."""
    for markup in _MARKDOWN:
        text = markup.sub(r"\g<words>", text)
    return text


def pieces_of(text: str, longest: int) -> list[str]:
    """No piece spans paragraphs. One with nothing to pronounce, such as a rule of dashes, is left out."""
    pieces = []
    for paragraph in re.split(r"\n[^\S\n]*\n", text.removeprefix("\ufeff")):
        words, start = " ".join(paragraph.split()), 0
        while start < len(words):
            end = len(words) if len(words) - start <= longest else _last_break(words, start, start + longest)
            pieces.append(words[start:end].strip())
            start = end
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _last_break(words: str, start: int, end: int) -> int:
    for kind in _BREAKS:
        if found := [match.end() for match in kind.finditer(words, start + (end - start) // 4, end)]:
            return found[-1]
    return end
