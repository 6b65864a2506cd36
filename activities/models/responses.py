"""OpenAI's Responses wire format, for models that reason and call tools together only there."""

from typing import Any

from ...store.transcript import Exchange
from .failures import classify
from .replies import RawCall, Reply, as_text
from .wire import Prompt, Sampling, images_in, request_body, result_text, usage_from


def _items(exchange: Exchange, sees: bool) -> list[dict[str, Any]]:
    # The server refuses a reasoning item that nothing follows.
    items = list(exchange.provider_state.get("reasoning_items", ())) if exchange.text or exchange.calls else []
    if exchange.text:
        items.append({"role": "assistant", "content": exchange.text})
    for call in exchange.calls:
        arguments = as_text(call.input)
        items.append({"type": "function_call", "call_id": call.tool_use_id, "name": call.name, "arguments": arguments})
    for call in exchange.calls:
        output = result_text(exchange.results[call.tool_use_id], sees)
        items.append({"type": "function_call_output", "call_id": call.tool_use_id, "output": output})
    if images := sees and images_in(exchange):
        items.append({"role": "user", "content": [{"type": "input_image", "image_url": url} for url in images]})
    return items + [{"role": "user", "content": text} for text in exchange.follow_ups]


class ResponsesWire:
    path = "/responses"

    def __init__(self) -> None:
        self.reply = Reply()
        self._finished_items: list[dict[str, Any]] = []

    def encode(self, prompt: Prompt, sampling: Sampling) -> bytes:
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in prompt.tools
        ]
        fields = {
            "model": sampling.model,
            "stream": True,
            # The log is the only record, so reasoning comes back encrypted and is sent again with each turn.
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "reasoning": {"effort": sampling.effort},
            "max_output_tokens": prompt.max_tokens,
            "tools": tools or None,
            "text": prompt.schema
            and {"format": {"type": "json_schema", "name": "answer", "schema": prompt.schema, "strict": False}},
        }
        return request_body(fields, "input", prompt, sampling.sees, _items)

    def take(self, chunk: dict[str, Any]) -> None:
        match chunk.get("type"):
            case "response.output_text.delta":
                self.reply.text += chunk["delta"]
            case "response.output_item.done":
                self._finished_items.append(chunk["item"])
            case "response.completed" | "response.incomplete":
                self._finish(chunk["response"])
            case "response.failed" | "error":
                error = chunk.get("response", {}).get("error") or chunk
                passing = error.get("code") in (None, "server_error", "rate_limit_exceeded")
                raise classify(None if passing else 400, error, {}, None)

    def _finish(self, response: dict[str, Any]) -> None:
        reply = self.reply = Reply(usage=usage_from(response.get("usage") or {}, "input_tokens", "output_tokens"))
        reason = (response.get("incomplete_details") or {}).get("reason") or "stop"
        reply.finish_reason = "length" if reason == "max_output_tokens" else reason
        for item in response.get("output") or self._finished_items:
            if item["type"] == "message":
                reply.text += "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
            elif item["type"] == "function_call":
                reply.calls.append(RawCall(item["name"], item["arguments"]))
            elif item["type"] == "reasoning":
                reply.thinking += "\n".join(part["text"] for part in item.get("summary") or ())
                if item.get("encrypted_content"):
                    kept = {key: item[key] for key in ("type", "id", "summary", "encrypted_content") if key in item}
                    reply.provider_state.setdefault("reasoning_items", []).append(kept)
