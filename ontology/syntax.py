"""Whether a Python, JSON or TOML file is well formed. Python must also define the names that it uses."""

import ast
import json
import tomllib
import warnings

LARGEST_PARSED = 200_000


def _python(source: str) -> None:
    from pyflakes import checker, messages

    for message in checker.Checker(ast.parse(source)).messages:
        if isinstance(message, messages.UndefinedName):
            raise ValueError(f"{message.message % message.message_args} (line {message.lineno}). Import or define it")


_PARSERS = {"py": _python, "json": json.loads, "toml": tomllib.loads}


def syntax_error(path: str, content: str) -> str | None:
    parse = _PARSERS.get(path.rpartition(".")[2])
    try:
        if parse and len(content) <= LARGEST_PARSED:
            with warnings.catch_warnings(action="ignore"):
                parse(content.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None
