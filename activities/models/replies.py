"""A model's reply, whichever wire it came over, and what must be undone before it can be trusted."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from ...ontology import events as ev
from ...ontology.runs import Usage

MOST_CALLS = 128

_LEADING_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)\s*", re.DOTALL)
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"


@dataclass
class RawCall:
    name: str = ""
    arguments: str = ""


@dataclass
class Reply:
    text: str = ""
    thinking: str = ""
    calls: list[RawCall] = field(default_factory=list)
    finish_reason: str = ""
    usage: Usage = field(default_factory=Usage)
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    provider_state: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


def whole_characters(text: str) -> str:
    """Rejoin surrogate pairs that were split across chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def split_thinking(text: str, *, may_be_open: bool) -> tuple[str, str]:
    """The thought at the start of a text, and the rest. Some chat templates send the opening tag themselves."""
    if match := _LEADING_THOUGHT.match(text):
        return match[1].strip(), text[match.end() :]
    thought, closed, rest = text.partition("</think>")
    if closed and may_be_open and "<think>" not in thought:
        return thought.strip(), rest.lstrip()
    return "", text


def calls_in_text(text: str) -> list[RawCall]:
    """The calls of a text that is nothing but calls. One that is quoted in an explanation is not a call."""
    text = text.strip()
    if not text.startswith(_OPEN) or (_CLOSE in text and not text.endswith(_CLOSE)):
        return []
    calls = []
    for body in re.split(rf"{_CLOSE}\s*{_OPEN}", text.removeprefix(_OPEN).removesuffix(_CLOSE)):
        if (call := parse_object(body)) and isinstance(call.get("name"), str):
            arguments = call.get("arguments", call.get("parameters", {}))
            calls.append(RawCall(call["name"], as_text(arguments)))
        elif _CLOSE in body:
            return []
        else:
            name = re.search(r'"name"\s*:\s*"([^"]*)"', body)
            calls.append(RawCall(name[1] if name else "", f"{_OPEN}{body}"))
    return calls


def as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else to_json(arguments).decode()


def parse_object(text: str) -> dict[str, Any] | None:
    try:
        value = from_json(text, allow_inf_nan=False)
        to_json([[[[value]]]])  # Nested too deeply to be logged?
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def tool_uses(reply: Reply, request: int) -> list[ev.ToolUse]:
    """The reply's calls under ids of our own. Nothing is repaired: half a file must never be written."""
    uses = []
    for index, call in enumerate(reply.calls[:MOST_CALLS]):
        # Past calls are sent back, and servers refuse a name that is not an identifier.
        name = re.sub(r"[^\w-]", "_", call.name.strip(), flags=re.ASCII)[:64] or "unnamed"
        arguments = parse_object(call.arguments.strip() or "{}")
        if reply.cut_off and index == len(reply.calls) - 1:
            fault = "cut_off"
        else:
            fault = "malformed" if arguments is None else None
        uses.append(
            ev.ToolUse(
                tool_use_id=ev.tool_use_id(request, index),
                name=name,
                input={} if fault else arguments or {},
                fault=fault,
                raw_input=call.arguments if fault else None,
            )
        )
    return uses
