"""A turn for a model without native tools: a schema-constrained choice, then any long text as a code block."""

import re
from collections.abc import Sequence
from typing import Any

from ...store.transcript import Transcript
from ..tools.declaration import Tool
from .code_blocks import file_content, is_prose, language_of
from .endpoint import Endpoint, Watcher
from .menu import Menu, menu, only_choice, schema_of
from .narration import clipped, narrate
from .replies import RawCall, Reply, as_text, parse_object
from .wire import Prompt

# A small model that runs on past this has almost always fallen into repeating itself.
_SMALL_MODEL_OUTPUT = 1200
_SENTENCE_TOKENS = 80
_ARRAY = {"type": "array", "items": {}}
_ASKS_FOR_AN_ARRAY = re.compile(r"(?:\bjson|\.json,? (?:as |with |containing )?an?) (?:array|list)\b", re.IGNORECASE)


def _asking_for_a_choice(options: Menu, tools: Sequence[Tool]) -> str:
    lines = [
        f"- {tool.name}({', '.join(options[tool.name]['properties'])}): {tool.description}"
        for tool in tools
        if tool.name in options
    ]
    return "\n".join(['Choose your next action. Answer in JSON, with "tool" and its arguments.', *lines])


def _asking_for_content(path: str, transcript: Transcript) -> str:
    # Without a reminder of its job, a small model copies out what it has just read.
    has_read = bool(transcript.seen.keys() - transcript.written.keys())
    request = clipped(transcript.task.partition("\n\n")[0], 600)
    if is_prose(path) and has_read:
        job = transcript.agent.system_prompt if path not in request else request
        return f"{job}\n\nYour answer will be saved as {path}."
    if is_prose(path):
        return f"Now write the full text of {path}. Answer with that text only."
    reminder = f"{request}\n\n" * has_read
    return f"{reminder}Now write the full content of {path}. Answer with one {language_of(path)} code block only."


def _shape_of(path: str, transcript: Transcript) -> dict[str, Any] | None:
    """A schema for a JSON file, where a small model would otherwise wrap an array or repeat a mistake."""
    if language_of(path) != "json":
        return None
    if _ASKS_FOR_AN_ARRAY.search(transcript.task[:2000]):
        return _ARRAY
    return {"anyOf": [{"type": "object", "additionalProperties": True}, _ARRAY]} if path in transcript.written else None


def _tuning_for(path: str, transcript: Transcript) -> dict[str, Any]:
    """A small model's likeliest code is its best, a redraft must differ, and its prose tends to go in circles."""
    if is_prose(path):
        return {"frequency_penalty": 0.1}
    return {"temperature": 0.7 if transcript.tool_calls["write_file"] > len(transcript.written.keys() - {path}) else 0}


async def constrained_turn(
    endpoint: Endpoint, transcript: Transcript, tools: Sequence[Tool], max_tokens: int, watch: Watcher
) -> Reply:
    small = endpoint.model.small
    max_tokens = min(max_tokens, _SMALL_MODEL_OUTPUT) if small else max_tokens
    story = [transcript.opening, *narrate(transcript.exchanges)]
    total = Reply(finish_reason="tool_calls")

    async def ask(question: str, schema: dict[str, Any] | None = None, cap: int = max_tokens, **tuning: Any) -> str:
        prompt = Prompt(
            transcript.agent.system_prompt, "\n\n".join([*story, question]), cap, schema=schema, tuning=tuning
        )
        reply = await endpoint.ask(prompt, watch)
        total.usage += reply.usage
        total.thinking += reply.thinking
        total.finish_reason = reply.finish_reason
        return reply.text

    if not (options := menu(transcript, tools, small=small)):
        if files := " and ".join(list(transcript.written)[-3:]):
            said = await ask(f"Sum up what {files} holds in one short sentence.", cap=_SENTENCE_TOKENS)
            total.text = said.strip().partition("\n")[0] or f"Wrote {files}."
        else:
            total.text = await ask("Now give your answer, in three sentences at most.", cap=3 * _SENTENCE_TOKENS)
        total.finish_reason = "stop"
        return total
    if not (choice := only_choice(options)):
        text = await ask(_asking_for_a_choice(options, tools), schema_of(options))
        if not (chosen := parse_object(text)) or not isinstance(chosen.get("tool"), str):
            total.text = text  # The server did not hold the model to the schema.
            return total
        choice = chosen.pop("tool"), chosen

    name, arguments = choice
    if name == "write_file" and isinstance(path := arguments.get("path"), str) and "content" not in arguments:
        shape, tuning = (_shape_of(path, transcript), _tuning_for(path, transcript)) if small else (None, {})
        written = await ask(_asking_for_content(path, transcript), shape, **tuning)
        arguments["content"] = file_content(written, path)
    total.calls = [RawCall(name, as_text(arguments))]
    return total
