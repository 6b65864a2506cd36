"""Finding the one passage that an edit means, forgiving only what does not show on a screen."""

import re
from difflib import SequenceMatcher, unified_diff

from ..workspace.folder import Refused

_LOOKALIKES = ("'\u2018\u2019\u201a", '"\u201c\u201d\u201e', "-\u2010\u2011\u2012\u2013\u2014\u2212")
_SPACES = " \u00a0\u2002\u2003\u2009\u202f\u3000"
_CLASSES = {character: f"[{group}]" for group in (*_LOOKALIKES, _SPACES) for character in group}
_MOST_LINES_COMPARED = 20_000


def _tolerant(passage: str) -> str:
    *lines, last = passage.replace("\r\n", "\n").split("\n")
    parts = [*(line.rstrip(" \t") for line in lines), last]
    return r"[ \t]*+\r?\n".join("".join(_CLASSES.get(c) or re.escape(c) for c in part) for part in parts)


def _closest(text: str, passage: str) -> str:
    lines, wanted = text.splitlines()[:_MOST_LINES_COMPARED], passage.strip().splitlines() or [""]
    matcher = SequenceMatcher(b=wanted[0].strip()[:200])

    def likeness(number: int) -> float:
        matcher.set_seq1(lines[number].strip()[:200])
        return matcher.quick_ratio()

    if not lines:
        return "The file is empty."
    best = max(range(len(lines)), key=likeness)
    shown = "\n".join(line[:200] for line in lines[best : best + min(len(wanted), 10)])
    return f"The closest passage starts at line {best + 1}:\n{shown}"


def replace_once(text: str, old: str, new: str) -> tuple[str, str]:
    """`text` with its one `old` replaced, and a diff of the change. The file keeps its style of line ending."""
    if not old:
        raise Refused("old_text is empty. To make a new file, use write_file.")
    if text.count("\r\n") * 2 > text.count("\n"):
        old, new = (re.sub(r"\r?\n", "\r\n", passage) for passage in (old, new))

    # A lookahead finds overlapping matches too, which are just as ambiguous.
    source = re.escape(old) if old in text else _tolerant(old)
    spans = [match.span(1) for _, match in zip(range(10), re.finditer(f"(?=({source}))", text), strict=False)]
    if not spans:
        raise Refused(f"old_text is not in the file. {_closest(text, old)}")
    lines = [text.count("\n", 0, start) + 1 for start, _ in spans]
    if len(spans) > 1:
        raise Refused(f"old_text is at lines {', '.join(map(str, lines))}. Add nearby text to single one out.")

    [(start, end)] = spans
    if text[start:end] == new:
        raise Refused("old_text and new_text are the same, so nothing would change.")
    left = text[text.rfind("\n", 0, start) + 1 : start][-200:]
    right = text[end : end + 200].partition("\n")[0]
    before, after = ((left + middle + right).splitlines()[:200] for middle in (text[start:end], new))
    diff = [line for line in unified_diff(before, after, lineterm="", n=0) if not line.startswith("@@")][2:]
    return text[:start] + new + text[end:], "\n".join([f"At line {lines[0]}:", *diff[:30]])
