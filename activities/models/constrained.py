"""A turn for a model without native tools: a schema-constrained choice, then any long text as a code block."""

import re
from collections.abc import Sequence
from typing import Any

from ...ontology.content import text_of
from ...store.transcript import Transcript
from ..tools.declaration import Tool
from .code_blocks import file_content, is_prose, language_of
from .drafts import keeping_the_rest, objections
from .endpoint import Endpoint, Watcher
from .menu import Menu, menu, only_choice, schema_of
from .narration import clipped, narrate
from .replies import RawCall, Reply, as_text, parse_object
from .wire import Prompt

# A small model that runs on past this has almost always fallen into repeating itself.
_SMALL_MODEL_OUTPUT = 900
_ANSWER_TOKENS = 240
# Its likeliest code is its best, and a redraft must differ.
_DRAFT_TEMPERATURES = (0, 0.3, 0.7)
_ARRAY = {"type": "array", "items": {}}
_ANY_JSON = {"anyOf": [{"type": "object", "additionalProperties": True}, _ARRAY]}
_ASKS_FOR_AN_ARRAY = re.compile(r"(?:\bjson|\.json,? (?:as |with |containing )?an?) (?:array|list)\b", re.IGNORECASE)


class ConstrainedTurn:
    def __init__(self, endpoint: Endpoint, transcript: Transcript, max_tokens: int, watch: Watcher) -> None:
        self._endpoint, self._transcript, self._watch = endpoint, transcript, watch
        self._small = endpoint.model.small
        self._max_tokens = min(max_tokens, _SMALL_MODEL_OUTPUT) if self._small else max_tokens
        self._story = [transcript.opening, *narrate(transcript.exchanges)]
        self._request = clipped(transcript.task.partition("\n\n")[0], 600)
        self._reply = Reply(finish_reason="tool_calls")

    async def take(self, tools: Sequence[Tool]) -> Reply:
        reply = self._reply
        if not (options := menu(self._transcript, tools, small=self._small)):
            return self._answering(await self._last_word())
        if not (choice := only_choice(options)):
            text = await self._ask(_asking_for_a_choice(options, tools), schema_of(options))
            if not (chosen := parse_object(text)) or not isinstance(chosen.get("tool"), str):
                reply.text = text  # The server did not hold the model to the schema.
                return reply
            choice = chosen.pop("tool"), chosen

        name, arguments = choice
        if name == "write_file" and isinstance(path := arguments.get("path"), str) and "content" not in arguments:
            old = self._as_read(path)
            if old and old.endswith("]") and "[There is more." in old[-80:]:  # Writing it whole would lose the rest.
                return self._answering(f"{path} is too long for this model to rewrite.")
            written = self._best_draft(path, old) if self._small else self._draft(path)
            arguments["content"] = await written
        reply.calls = [RawCall(name, as_text(arguments))]
        return reply

    def _answering(self, text: str) -> Reply:
        self._reply.text, self._reply.finish_reason = text, "stop"
        return self._reply

    async def _last_word(self) -> str:
        # Asked to sum up its files, a small model describes what was requested, whatever they hold.
        if written := self._transcript.written:
            return f"Wrote {', '.join(written)}."
        return await self._ask("Now give your answer, in three sentences at most.", cap=_ANSWER_TOKENS)

    def _as_read(self, path: str) -> str | None:
        reads = (
            exchange.results[call.tool_use_id]
            for exchange in reversed(self._transcript.own_exchanges)
            for call in exchange.calls
            if call.name == "read_file" and call.input.get("path") == path
        )
        return next((text_of(result.content) for result in reads if not result.is_error), None)

    async def _best_draft(self, path: str, old: str | None) -> str:
        """The first draft that nothing can be said against, or else the one with the least."""
        request, transcript, best, hints = self._request, self._transcript, None, {}
        is_asked_for = path in request and not request.startswith("The team was asked")
        is_only_file = is_asked_for and len(transcript.start.owed) == 1
        for number, temperature in enumerate(_DRAFT_TEMPERATURES):
            tuning = {"frequency_penalty": 0.1} if is_prose(path) and not number else {"temperature": temperature}
            shape = _ARRAY if _ASKS_FOR_AN_ARRAY.search(request) else _ANY_JSON if number else None
            draft = await self._draft(path, " ".join(hints), shape if language_of(path) == "json" else None, **tuning)
            if old and is_asked_for:
                draft = keeping_the_rest(old, draft, request)
            faults = objections(path, draft, request, old if is_asked_for else None, is_only_file=is_only_file)
            faults = ["Keep it short."] * 4 if self._reply.cut_off else faults
            if best is None or len(faults) < best[0]:
                best = len(faults), draft, self._reply.finish_reason
            if not faults:
                break
            hints |= dict.fromkeys(faults)
        _, draft, self._reply.finish_reason = best or (0, "", "")
        return draft

    async def _draft(self, path: str, hints: str = "", shape: dict[str, Any] | None = None, **tuning: Any) -> str:
        # Without a reminder of its job, a small model copies out what it has just read.
        transcript, request = self._transcript, self._request
        has_read = bool(transcript.seen.keys() - transcript.written.keys())
        if is_prose(path) and has_read:
            job = request if path in request or transcript.start.kind == "plan_step" else transcript.agent.system_prompt
            parts = [job, hints, f"Your answer will be saved as {path}."]
        elif is_prose(path):
            parts = [hints, f"Now write the full text of {path}. Answer with that text only."]
        else:
            asking = f"Now write the full content of {path}. Answer with one {language_of(path)} code block only."
            parts = [request * has_read, hints, asking]
        return file_content(await self._ask("\n\n".join(filter(None, parts)), shape, **tuning), path)

    async def _ask(self, question: str, schema: dict[str, Any] | None = None, cap: int = 0, **tuning: Any) -> str:
        system, text = self._transcript.agent.system_prompt, "\n\n".join([*self._story, question])
        prompt = Prompt(system, text, cap or self._max_tokens, schema=schema, tuning=tuning)
        answer = await self._endpoint.ask(prompt, self._watch)
        self._reply.usage += answer.usage
        self._reply.thinking += answer.thinking
        self._reply.finish_reason = answer.finish_reason
        return answer.text


def _asking_for_a_choice(options: Menu, tools: Sequence[Tool]) -> str:
    lines = [
        f"- {tool.name}({', '.join(options[tool.name]['properties'])}): {tool.description}"
        for tool in tools
        if tool.name in options
    ]
    return "\n".join(['Choose your next action. Answer in JSON, with "tool" and its arguments.', *lines])
