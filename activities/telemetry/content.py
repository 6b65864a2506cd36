"""What people, models and tools said. It leaves only on request, and with every known secret blanked out."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

from ...ontology import events as ev
from ...ontology.content import TextBlock, ThinkingBlock, text_of
from ...settings import Settings
from ...store.database import Store

_LONGEST_TEXT = 8000
_LONGEST_ATTRIBUTE = 32_000
_SHORTEST_SECRET = 8  # A shorter one would be blanked out of innocent text.
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


async def known_secrets(store: Store, settings: Settings, sealed_slots: Iterable[str]) -> set[str]:
    vaults = await store.access.credentials({entry.vault for entry in await store.access.entries()})
    slots = [*settings.slots.values(), *map(store.sealer.unseal, sealed_slots)]
    named = [
        *os.environ.items(),
        *settings,
        *(pair for mcp in settings.mcp_servers.values() for pair in mcp.env.items()),
    ]
    texts = [(name, value) for name, value in named if isinstance(value, str)]
    passwords = _URL_PASSWORD.findall(" ".join([*(value for _, value in texts), *(slot.base_url for slot in slots)]))
    return {
        *(credential.secret for credential in vaults.values()),
        *((slot.api_key or os.environ.get(slot.api_key_env or "", "")).strip() for slot in slots),
        *(value.strip() for name, value in texts if _SECRET_NAME.search(name)),
        *passwords,
        *map(unquote, passwords),
    }


class Content:
    """Writes attributes in the shapes of the GenAI conventions. Without `secrets`, it writes none."""

    def __init__(self, secrets: Iterable[str] | None) -> None:
        self.is_wanted = secrets is not None
        self._secrets = sorted((s for s in secrets or () if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)

    def text(self, text: str | None) -> str | None:
        return self._fit(text) if self.is_wanted and text else None

    def json(self, value: Any) -> str | None:
        """Left out if it is huge, since a collector would refuse the whole batch for it."""
        written = json.dumps(self._fit(value), ensure_ascii=False) if self.is_wanted else ""
        return written if 0 < len(written) <= _LONGEST_ATTRIBUTE else None

    def instructions(self, text: str) -> str | None:
        return self.json([_text_part(text)])

    def asked(self, said: Sequence[ev.Event]) -> str | None:
        parts = [_text_part(text_of(event.content)) for event in said if isinstance(event, ev.UserMessage)]
        return self.json([{"role": "user", "parts": parts}]) if parts else None

    def answered(self, text: str | None) -> str | None:
        return self._output([_text_part(text)], "stop") if text else None

    def replied(self, said: Sequence[ev.Event], finish_reason: str) -> str | None:
        return self._output([part for event in said for part in _parts_of(event)], finish_reason)

    def _output(self, parts: list[dict[str, Any]], finish_reason: str) -> str | None:
        return self.json([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}]) if parts else None

    def _fit(self, value: Any) -> Any:
        """Blanked before it is cut or escaped, either of which would hide a secret from the search."""
        if isinstance(value, dict):
            return {self._fit(key): self._fit(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._fit, value))
        if not isinstance(value, str):
            return value
        for secret in self._secrets:
            value = value.replace(secret, "[secret]")
        return value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…"


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}


def _parts_of(event: ev.Event) -> Iterable[dict[str, Any]]:
    if isinstance(event, ev.ToolUse):
        yield {"type": "tool_call", "id": event.tool_use_id, "name": event.name, "arguments": event.input}
    for block in event.content if isinstance(event, ev.AgentMessage | ev.AgentThinking) else ():
        if isinstance(block, ThinkingBlock):
            yield {"type": "reasoning", "content": block.thinking}
        elif isinstance(block, TextBlock):
            yield _text_part(block.text)
