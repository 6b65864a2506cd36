"""Writing to the terminal. Results go to standard output and progress to standard error."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_json
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
progress = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Text from a model or a file must not be able to command the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*(harmless(p) if isinstance(p, str) else (harmless(p[0]), p[1]) for p in parts))


def report(text: str) -> None:
    progress.print(line((text, "dim")))


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(to_json(value, indent=2) + b"\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | tuple[str, str]]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1])
    for row in rows:
        table.add_row(*map(line, row))
    Console(width=None if out.is_terminal else 1000).print(table)
