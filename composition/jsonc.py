"""Reading JSON as people save it: with a byte-order mark, comments or trailing commas."""

import json
import re
from pathlib import Path
from typing import Any

from ..ontology.errors import BadInput

MAX_BYTES = 1_000_000

# Strings are matched first, so that nothing inside one is taken for a comment or a comma.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])", re.DOTALL)


def _blank_out(match: re.Match[str]) -> str:
    # Keeping the length keeps the lines and columns of later errors true.
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise ValueError(f"the key {key!r} is given twice with different values. Keep one.")
    return values


def loads(text: str) -> Any:
    plain = _TRAILING_COMMA.sub(_blank_out, _COMMENT.sub(_blank_out, text))
    return json.loads(plain, object_pairs_hook=_without_contradictions)


def has_comments(path: Path) -> bool:
    data = path.read_bytes()
    return any(not match[1] for match in _COMMENT.finditer(data.decode(json.detect_encoding(data))))


def read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"is over the limit of {MAX_BYTES:,} bytes.")
        return loads(data.decode(json.detect_encoding(data)))
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1]
        near = line[max(0, error.colno - 30) : error.colno + 30].strip()
        raise BadInput(f"{path}:{error.lineno}:{error.colno}: not JSON. {error.msg} near {near!r}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: byte {error.start} is not {error.encoding}. Save it as UTF-8.") from None
    except RecursionError:
        raise BadInput(f"{path}: is nested too deeply.") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
