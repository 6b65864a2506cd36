"""What the two wire formats have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic_core import to_json

from ...ontology import events as ev
from ...ontology.content import ImageBlock, text_of
from ...ontology.runs import Usage
from ...store.transcript import Exchange
from ..tools.declaration import Tool
from .replies import Reply


@dataclass(frozen=True)
class Prompt:
    system: str
    opening: str
    max_tokens: int
    exchanges: Sequence[Exchange] = ()
    tools: Sequence[Tool] = ()
    schema: dict[str, Any] | None = None
    tuning: Mapping[str, Any] = field(default_factory=dict)  # Further chat completion fields.


@dataclass(frozen=True)
class Sampling:
    model: str
    temperature: float | None
    effort: str | None
    output_cap: str
    effort_field: str
    sees: bool


class Wire(Protocol):
    """One request and its reply. A new one is made for each try, so no text is ever doubled."""

    path: str
    reply: Reply

    def encode(self, prompt: Prompt, sampling: Sampling) -> bytes: ...

    def take(self, chunk: dict[str, Any]) -> None:
        """Add a streamed chunk to the reply."""


def without_unset(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def images_in(exchange: Exchange) -> list[str]:
    """As data URLs."""
    blocks = (block for call in exchange.calls for block in exchange.results[call.tool_use_id].content)
    return [f"data:{block.media_type};base64,{block.data}" for block in blocks if isinstance(block, ImageBlock)]


def result_text(result: ev.ToolResult, sees: bool) -> str:
    is_unseen = not sees and any(isinstance(block, ImageBlock) for block in result.content)
    return text_of(result.content) + " Your model cannot see images." * is_unseen


def request_body(
    fields: dict[str, Any],
    key: str,
    prompt: Prompt,
    sees: bool,
    render: Callable[[Exchange, bool], list[dict[str, Any]]],
) -> bytes:
    """`fields` with the conversation under `key`. An exchange is encoded once, however often it is sent."""
    opening = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.opening}]
    parts = [to_json(opening)[1:-1]]
    for exchange in prompt.exchanges:
        if (key, sees) not in exchange.encoded:
            exchange.encoded[key, sees] = to_json(render(exchange, sees))[1:-1]
        parts.append(exchange.encoded[key, sees])
    return b'%s,"%s":[%s]}' % (to_json(without_unset(fields))[:-1], key.encode(), b",".join(filter(None, parts)))


def usage_from(reported: dict[str, Any], input_key: str, output_key: str) -> Usage:
    details = reported.get(f"{input_key}_details") or {}
    return Usage(
        input_tokens=reported.get(input_key) or 0,
        output_tokens=reported.get(output_key) or 0,
        cache_read_input_tokens=details.get("cached_tokens") or 0,
        cache_creation_input_tokens=details.get("cache_write_tokens") or 0,
        cost_usd=reported.get("cost") or 0,
        requests=1,
    )
