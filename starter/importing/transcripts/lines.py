"""Reading a JSON Lines file that another program wrote, and may be writing still."""

import hashlib
import io
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from ....ontology.errors import BadInput
from ....ontology.files import printable
from ....ontology.imports import Extent, Unreadable

MOST_BYTES = 500 * 2**20
_MOST_UNREADABLE = 10_000
_MOST_TOKENS = 10**10
_PADDING = b" \t\r\n\0"  # A crash can leave zeros where a line was to be.
_ESCAPES = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)

Fields = dict[str, Any]


class Line(NamedTuple):
    number: int
    raw: bytes
    entry: Fields


@dataclass
class File:
    path: Path
    size: int
    lines: list[Line] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    @property
    def name(self) -> str:
        return printable(self.path.name)

    def extent(self, entries: int | None = None) -> Extent:
        """Line endings, blank lines and a line that is still being written make no difference to it."""
        digest, lines = hashlib.sha256(), self.lines[:entries]
        for line in lines:
            digest.update(line.raw)
        return Extent(entries=len(lines), digest=digest.hexdigest())


def read_file(path: Path, room: int = MOST_BYTES) -> File:
    try:
        with path.open("rb") as opened:
            data = b"" if path.stat().st_size > room else opened.read(room + 1)
        if max(len(data), path.stat().st_size) > room:
            raise BadInput(f"{path}: is too large. A transcript with its subagents may have {MOST_BYTES >> 20} MB.")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    return parse(path, data)


def parse(path: Path, data: bytes) -> File:
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        data = data.decode(json.detect_encoding(data), errors="replace").encode()
    file = File(path, len(data))
    for number, written in enumerate(io.BytesIO(data), 1):
        if not (raw := written.strip(_PADDING)):
            continue
        try:
            file.lines.append(Line(number, raw, _entry(raw)))
        except ValueError as error:
            is_cut = "EOF" in str(error)
            reason = "It is cut short." if is_cut else re.sub(r" at line 1 (column \d+)", r" at \1", f"{error}.")
            file.unreadable.append(Unreadable(file=file.name, line=number, reason=reason[0].upper() + reason[1:]))
            if len(file.unreadable) > _MOST_UNREADABLE:
                raise BadInput(f"{path}: is no transcript. Over {_MOST_UNREADABLE:,} lines are not JSON.") from None
    return file


def _entry(raw: bytes) -> Fields:
    try:
        entry = from_json(raw, allow_inf_nan=False)
    except ValueError:  # JavaScript cuts strings between the halves of a character, and writes the half that is left.
        mended = _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], raw.decode(errors="replace"))
        entry = from_json(mended, allow_inf_nan=False)
    if not isinstance(entry, dict):
        raise ValueError("it is not a JSON object")
    return entry


# Neither format is a contract, so a field of another type than expected counts as absent.


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def fields(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def amount(value: object) -> float:
    return value if isinstance(value, int | float) and 0 <= value <= _MOST_TOKENS else 0


def tokens(value: object) -> int:
    return value if type(value) is int and 0 <= value <= _MOST_TOKENS else int(amount(value))


def moment(value: object) -> datetime | None:
    try:
        found = datetime.fromisoformat(text(value))
    except ValueError:
        return None
    return (found if found.tzinfo else found.replace(tzinfo=UTC)) if 1970 < found.year < 3000 else None
