"""Whether a file parses, for the formats that the standard library reads."""

import ast
import json
import tomllib
import warnings

LARGEST_PARSED = 200_000
_PARSERS = {"py": ast.parse, "json": json.loads, "toml": tomllib.loads}


def syntax_error(path: str, content: str) -> str | None:
    parse = _PARSERS.get(path.rpartition(".")[2])
    try:
        if parse and len(content) <= LARGEST_PARSED:
            with warnings.catch_warnings(action="ignore"):
                parse(content.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None
