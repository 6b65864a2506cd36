"""Asking a server what it is. Some drop tools or old messages without a word, so it must be known beforehand."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2

from ...settings import ServerKind, Slot

_HOSTED: dict[str | None, ServerKind] = {"api.openai.com": "openai", "openrouter.ai": "openrouter"}
_PATHS = ("/props", "/api/ps", "/api/v0/models")


@dataclass
class Discovered:
    kind: ServerKind = "generic"
    window: int | None = None
    native_tools: bool = True
    sees: bool = True


async def discover(http: httpx2.AsyncClient, slot: Slot, model: str) -> Discovered:
    if hosted := _HOSTED.get(urlsplit(slot.base_url).hostname):
        return Discovered(hosted)

    async def get(url: str) -> Any:
        with suppress(httpx2.HTTPError, ValueError):
            headers = {"Authorization": f"Bearer {slot.api_key}"} if slot.api_key else {}
            return (await http.get(url, headers=headers, timeout=5)).raise_for_status().json()
        return None

    root = slot.base_url.removesuffix("/v1")
    answers = await asyncio.gather(get(f"{slot.base_url}/models"), *(get(root + path) for path in _PATHS))
    with suppress(AttributeError, TypeError):  # Any program may answer on these paths, with any shape.
        return _read(model, *(answer or {} for answer in answers))
    return Discovered()


def _read(model: str, listed: Any, props: Any, loaded: Any, studio: Any) -> Discovered:
    def detail(entries: Any, name_key: str, key: str) -> int | None:
        mine = (
            e for e in entries or () if e.get(name_key, "").removesuffix(":latest") == model.removesuffix(":latest")
        )
        value = next(mine, {}).get(key)
        return value if isinstance(value, int) and value > 0 else None

    if "default_generation_settings" in props or "chat_template_caps" in props:
        window = props.get("default_generation_settings", {}).get("n_ctx")
        native = props.get("chat_template_caps", props).get("supports_tools", True)
        sees = props.get("modalities", {}).get("vision", True)
        return Discovered("llama.cpp", window if isinstance(window, int) and window > 0 else None, native, sees)
    if "models" in loaded and "data" not in loaded:
        return Discovered("ollama", detail(loaded["models"], "name", "context_length"))
    if any("max_context_length" in entry for entry in studio.get("data", ())):
        return Discovered("lmstudio", detail(studio["data"], "id", "loaded_context_length"))
    if any(entry.get("owned_by") == "vllm" for entry in listed.get("data", ())):
        return Discovered("vllm", detail(listed["data"], "id", "max_model_len"))
    return Discovered()
