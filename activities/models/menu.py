"""What a model without native tools may do next, as argument schemas by tool name.

The menu only narrows the agent's own tools. Every choice still passes the permission check and the gate.
"""

import re
from collections.abc import Sequence
from typing import Any

from ...ontology.obligations import Obligation
from ...ontology.runs import StepKind
from ...store.transcript import Transcript
from ..tools.declaration import Tool

Menu = dict[str, dict[str, Any]]

_ONLY_TALK = (StepKind.PLANNING, StepKind.REPLANNING, StepKind.DISCUSSION, StepKind.SYNTHESIS)
_MOST_FILES_READ_FIRST = 4
_FILE_NAME = r"[a-zA-Z0-9_-]{1,40}\.[a-z]{1,5}"
_RELATIVE_PATH = r"^[a-zA-Z0-9_][a-zA-Z0-9_./-]{0,120}$"


def _taking(**properties: Any) -> dict[str, Any]:
    return {"properties": properties, "required": list(properties)}


def _one_of(paths: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(paths)}


def _needs_writing(transcript: Transcript, path: str) -> bool:
    """Not written yet, or not since the operator last spoke."""
    for exchange in reversed(transcript.own_exchanges):
        if exchange.follow_ups and transcript.steers:
            return True
        if any(call.name == "write_file" and call.input.get("path") == path for call in exchange.calls):
            break
    return path not in transcript.written


def _next_owed_path(transcript: Transcript) -> dict[str, Any] | None:
    for owed in map(Obligation.parse, transcript.start.owed):
        if not owed.is_directory and _needs_writing(transcript, owed.path):
            return _one_of([owed.path])
        if owed.is_directory and sum(map(owed.covers, transcript.written)) < (owed.count or 1):
            folder = re.sub(r"([^\w/ -])", r"[\1]", owed.path + "/" if owed.path else "")
            return {"type": "string", "pattern": f"^{folder}{_FILE_NAME}$"}
    return None


def menu(transcript: Transcript, tools: Sequence[Tool], *, small: bool) -> Menu:
    """An empty menu means that the work is done."""
    options: Menu = {tool.name: dict(tool.schema) for tool in tools}
    tried = {call.input.get("path") for e in transcript.own_exchanges for call in e.calls if call.name == "read_file"}
    unread = [path for path in transcript.start.relevant_files[:_MOST_FILES_READ_FIRST] if path not in tried]
    if unread and "read_file" in options and not transcript.summary:
        return {"read_file": _taking(path=_one_of(unread[:1]))}

    if small and transcript.start.kind in _ONLY_TALK and not transcript.start.owed:
        return {}
    if small and "create_plan" in options and not transcript.start.owed:
        return {"create_plan": options["create_plan"]}
    if "write_file" not in options:
        return options
    # The content is asked for afterwards, outside JSON.
    if owed := _next_owed_path(transcript):
        others = {} if small else {name: schema for name, schema in options.items() if name != "reply"}
        return others | {"write_file": _taking(path=owed)}
    if small and transcript.written:
        return {}
    last_calls = [call.name for exchange in transcript.own_exchanges[-1:] for call in exchange.calls]
    if transcript.start.owed and last_calls == ["write_file"] and len(options) > 1:
        del options["write_file"]  # Having delivered, it would write the same again, and has seen no reason to.
        return options
    return options | {"write_file": _taking(path={"type": "string", "pattern": _RELATIVE_PATH})}


def only_choice(options: Menu) -> tuple[str, dict[str, Any]] | None:
    """The call that a menu comes down to, when there is nothing for the model to decide."""
    [(name, schema), *others] = options.items()
    fields = schema["properties"]
    if others or not all(len(field.get("enum", ())) == 1 for field in fields.values()):
        return None
    return name, {key: field["enum"][0] for key, field in fields.items()}


def schema_of(options: Menu) -> dict[str, Any]:
    variants = [
        {
            "type": "object",
            "properties": {"tool": {"type": "string", "enum": [name]}, **schema["properties"]},
            "required": ["tool", *schema.get("required", ())],
            "additionalProperties": False,
        }
        for name, schema in options.items()
    ]
    return variants[0] if len(variants) == 1 else {"anyOf": variants}
