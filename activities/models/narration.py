"""A transcript told as plain prose, for summaries and for models that know no tool messages."""

import re
from collections.abc import Iterable

from ...ontology import events as ev
from ...ontology.content import text_of
from ...store.transcript import Exchange
from .replies import as_text


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def clipped(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[…]\n{text[len(text) - limit // 2 :]}"


def _call(call: ev.ToolUse, result: ev.ToolResult, limit: int | None) -> str:
    told, path = clipped(text_of(result.content), limit), call.input.get("path")
    if call.name == "read_file" and not result.is_error:
        return f"The file {path} contains:\n{fenced(told)}"
    if call.name == "write_file" and not result.is_error and isinstance(content := call.input.get("content"), str):
        return f"You wrote {path}:\n{fenced(clipped(content, limit))}\n{told}"
    outcome = "It failed" if result.is_error else "The result"
    return f"You called {call.name} with {clipped(as_text(call.input), limit)}. {outcome}:\n{fenced(told)}"


def narrate(exchanges: Iterable[Exchange], limit: int | None = None) -> list[str]:
    """One passage per thing said or done, with each quoted text cut to `limit` characters."""
    passages = []
    for exchange in exchanges:
        passages += [f"You said: {clipped(exchange.text, limit)}"] if exchange.text else []
        passages += [_call(call, exchange.results[call.tool_use_id], limit) for call in exchange.calls]
        passages += exchange.follow_ups
    return passages
