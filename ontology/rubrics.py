"""The criteria of a rubric, which is plain lines or Markdown."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BULLET = re.compile(r"([-*+]|\d+[.)])\s+(\[[ xX]\]\s+)?")
_RULE = re.compile(r"[-*_=|: ]+")
_LONGEST_LABEL = 200  # It is repeated in each criterion that it introduces.
_DEEPEST = 6


class _Item(NamedTuple):
    depth: int  # A bullet's indent, or -1 for a plain line.
    lines: list[str]


def criteria_in(rubric: str) -> Iterator[str]:
    """Each line, bullet or row of a table. One that ends in a colon is the start of each bullet under it."""
    items, leads = _items(rubric), list[tuple[int, str]]()
    for index, (depth, lines) in enumerate(items):
        text, leads = " ".join(lines), [lead for lead in leads if lead[0] < depth]
        has_bullets = index + 1 < len(items) and items[index + 1].depth > depth
        if has_bullets and text.rstrip("*_").endswith(":") and len(text) <= _LONGEST_LABEL and len(leads) < _DEEPEST:
            leads.append((depth, text))
        else:
            yield " ".join([*(lead for _, lead in leads), text])


def _items(rubric: str) -> list[_Item]:
    items, columns, before = list[_Item](), list[str](), ""
    for line in rubric.removeprefix("\ufeff").splitlines():
        text, indent = line.strip(), len(line) - len(line.lstrip())
        columns = columns if "|" in text else []
        if not text or text.startswith("#") or _RULE.fullmatch(text):
            if "|" in text and "-" in text and "|" in before and not columns:
                columns = _cells(items.pop().lines[-1])
            text = ""
        elif columns:
            cells = _cells(text)
            labels = [f"{name[:_LONGEST_LABEL]}: " * bool(name) for name in columns[: len(cells)]]
            labels += [""] * (len(cells) - len(labels))
            items.append(_Item(-1, ["; ".join(a + b for a, b in zip(labels, cells, strict=True) if b)]))
        elif bullet := _BULLET.match(text):
            items.append(_Item(indent, [text[bullet.end() :]]))
        elif before and 0 <= items[-1].depth < indent:
            items[-1].lines.append(text)
        else:
            items.append(_Item(-1, [text]))
        before = text
    return items


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("|").split("|")]
