"""The chat completions wire format."""

from typing import Any

from ...store.transcript import Exchange
from .replies import RawCall, Reply, as_text, parse_object
from .wire import Prompt, Sampling, images_in, request_body, result_text, usage_from


def _messages(exchange: Exchange, sees: bool) -> list[dict[str, Any]]:
    # Some chat templates insist that roles alternate, so even an empty reply gets a message.
    said: dict[str, Any] = {"role": "assistant", "content": exchange.text or ("" if exchange.calls else "…")}
    if exchange.calls:
        said["tool_calls"] = [
            {"id": c.tool_use_id, "type": "function", "function": {"name": c.name, "arguments": as_text(c.input)}}
            for c in exchange.calls
        ]
    if details := exchange.provider_state.get("reasoning_details"):
        said["reasoning_details"] = details
    results = [
        {"role": "tool", "tool_call_id": c.tool_use_id, "content": result_text(exchange.results[c.tool_use_id], sees)}
        for c in exchange.calls
    ]
    heard: Any = "\n\n".join(exchange.follow_ups)
    if images := sees and images_in(exchange):  # A tool message can hold only text.
        shown = [{"type": "image_url", "image_url": {"url": url}} for url in images]
        heard = [*shown, {"type": "text", "text": heard or "These are the images from your calls."}]
    return [said, *results, *([{"role": "user", "content": heard}] if heard else [])]


class ChatWire:
    path = "/chat/completions"

    def __init__(self) -> None:
        self.reply = Reply()
        self._open: dict[Any, tuple[str | None, RawCall]] = {}

    def encode(self, prompt: Prompt, sampling: Sampling) -> bytes:
        tools = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in prompt.tools
        ]
        nested_effort = sampling.effort and sampling.effort_field == "reasoning"
        fields = {
            "model": sampling.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": sampling.temperature,
            sampling.output_cap: prompt.max_tokens,
            sampling.effort_field: {"effort": sampling.effort} if nested_effort else sampling.effort,
            "tools": tools or None,
            **prompt.tuning,
            "response_format": prompt.schema
            and {"type": "json_schema", "json_schema": {"name": "answer", "schema": prompt.schema}},
        }
        return request_body(fields, "messages", prompt, sampling.sees, _messages)

    def take(self, chunk: dict[str, Any]) -> None:
        reply = self.reply
        if chunk.get("usage"):
            reply.usage = usage_from(chunk["usage"], "prompt_tokens", "completion_tokens")
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            reply.text += delta.get("content") or delta.get("refusal") or ""
            reply.thinking += delta.get("reasoning_content") or delta.get("reasoning") or ""
            reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
            reply.logprobs += (choice.get("logprobs") or {}).get("content") or ()
            for detail in delta.get("reasoning_details") or ():
                self._take_reasoning_detail(detail)
            for fragment in delta.get("tool_calls") or ():
                self._take_call(fragment)

    def _take_call(self, fragment: dict[str, Any]) -> None:
        """Servers leave out the index or the id, or repeat either, so several signs can start a new call."""
        function, index, new_id = fragment.get("function") or {}, fragment.get("index"), fragment.get("id")
        name, arguments = function.get("name") or "", as_text(function.get("arguments") or "")
        known_id, call = self._open.get(index, (None, None))
        named_anew = bool(call and name and call.name and (name != call.name or _is_closed(call.arguments)))
        if call is None or (new_id and known_id and new_id != known_id) or (named_anew and _opens(arguments)):
            call, known_id = RawCall(), None
            self.reply.calls.append(call)
        self._open[index] = self._open[None] = (new_id or known_id, call)
        call.name = call.name or name
        call.arguments += arguments

    def _take_reasoning_detail(self, detail: dict[str, Any]) -> None:
        """Join the streamed pieces of one item, since a signature is only valid for the whole text."""
        items = self.reply.provider_state.setdefault("reasoning_details", [])
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and items and all(items[-1].get(name) == detail.get(name) for name in ("type", "index")):
            joined = (items[-1].get(key) or "") + (detail.get(key) or "")
            items[-1] |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            items.append(detail)


def _opens(arguments: str) -> bool:
    return arguments.lstrip()[:1] in ("", "{")


def _is_closed(arguments: str) -> bool:
    return arguments.rstrip().endswith("}") and parse_object(arguments) is not None
