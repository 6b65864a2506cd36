"""A team's inputs: names in braces, which each run's message gives values for."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime

from ..ontology.errors import BadInput
from ..ontology.obligations import Obligation
from .schema import TeamConfig

PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}")
FROM_THE_CLOCK = {"current_year": "%Y", "current_date": "%Y-%m-%d"}

_NAMED = re.compile(r"(?:^|;)[ \t]*+([\w-]++)[ \t]*+[:=]", re.MULTILINE)
_MOST_FILLED_IN = 5_000_000


def _given(names: list[str], message: str) -> tuple[dict[str, str], str]:
    """The values that a message names, and its text before the first of them."""
    known = {name.lower(): name for name in names} | {name: name for name in names}

    def meant(key: str) -> str | None:
        return known.get(key) or known.get(key.lower())

    with suppress(ValueError, RecursionError):
        if isinstance(whole := json.loads(message), dict) and any(map(meant, whole)):
            texts = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in whole.items()}
            return {name: text for key, text in texts.items() if (name := meant(key))}, ""
    marks = [(name, mark) for mark in _NAMED.finditer(message) if (name := meant(mark[1]))]
    ends = [*(mark.start() for _, mark in marks), len(message)]
    values = {name: message[mark.end() : end].strip() for (name, mark), end in zip(marks, ends[1:], strict=True)}
    return values, message[: ends[0]].strip()


def values_of(names: list[str], message: str) -> dict[str, str]:
    given, unnamed = _given(names, message.removeprefix("\ufeff").replace("\r\n", "\n"))
    values = {name: f"{datetime.now(UTC):{form}}" for name, form in FROM_THE_CLOCK.items() if name in names} | given
    missing = [name for name in names if name not in values]
    if len(missing) == 1 and unnamed:
        return values | {missing[0]: unnamed}
    if missing:
        raise BadInput(f"The message gives no {', '.join(missing)}. Write it as {example_message(names)!r}.")
    return values


def example_message(names: list[str]) -> str:
    return "; ".join(f"{name}: ..." for name in names if name not in FROM_THE_CLOCK)


def with_inputs(written: TeamConfig, message: str) -> TeamConfig:
    """The result has no inputs left, so a fork or a follow-up keeps these values. Commands are never filled in."""
    if not written.inputs:
        return written
    values, room = values_of(written.inputs, message), _MOST_FILLED_IN

    def value(match: re.Match[str]) -> str:
        nonlocal room
        text = values.get(match[1], match[0])
        if (room := room - len(text)) < 0:
            raise BadInput("The values in the message are too long to fill in. Put long material in a workspace file.")
        return text

    def path(entry: str) -> str:
        try:
            Obligation.parse(filled := PLACEHOLDER.sub(value, entry))
        except ValueError as error:
            raise BadInput(f"The message's values do not fit the output {entry}: {str(error)[-300:]}") from None
        return filled

    team = written.model_copy(update={"inputs": None}, deep=True)
    for node in team.nodes:
        for field in ("name", "role", "description", "system_prompt"):
            setattr(node, field, PLACEHOLDER.sub(value, getattr(node, field)))
        node.required_output = node.required_output and list(map(path, node.required_output))
    for step in team.plan_steps or ():
        step.description = PLACEHOLDER.sub(value, step.description)
        step.required_outputs = step.required_outputs and list(map(path, step.required_outputs))
    return team
