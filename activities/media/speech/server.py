"""A server with OpenAI's speech endpoint, and the fields that vLLM-Omni adds to it for Qwen3-TTS."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from ....ontology.content import one_line
from ....settings import Service, Settings
from ...workspace.folder import Refused
from ..sound import Sound

if TYPE_CHECKING:
    import openai  # Slow to import, and every command that checks a template comes through here.

SPEAKING, DESIGNING = "qwen-tts", "qwen-tts-design"

PATIENCE_SECONDS = 60  # A managed service that died is being started again.
_NOT_TAKEN = (429, 503)
_TIMEOUT = httpx2.Timeout(600, connect=10)


def designing(description: str) -> dict[str, Any]:
    """Sounds different every time, which is why a voice is designed once and cloned from then on."""
    return {"task_type": "VoiceDesign", "instructions": description}


def cloning(sample: bytes, sample_text: str) -> dict[str, Any]:
    audio = f"data:audio/wav;base64,{base64.b64encode(sample).decode()}"
    return {"task_type": "Base", "ref_audio": audio, "ref_text": sample_text}


def directing(base: str, description: str) -> dict[str, Any]:
    return {"voice": base, "instructions": description}


class SpeechServer:
    def __init__(self, name: str, service: Service, client: "openai.AsyncOpenAI") -> None:
        self._name, self._service, self._client = name, service, client

    async def voices(self) -> list[str]:
        """Empty where the server does not say, as OpenAI's does not."""
        import openai

        try:
            listing = await self._client.get("/audio/voices", cast_to=object, options={"timeout": 10})
        except openai.APIError:
            return []
        voices = listing.get("voices") if isinstance(listing, dict) else None
        return [voice for voice in voices if isinstance(voice, str)] if isinstance(voices, list) else []

    async def speak(self, text: str, how: dict[str, Any]) -> Sound:
        model = {"model": self._service.model} if self._service.model else {}
        response = await self._post({"input": text, "response_format": "wav", **model, **how})
        if response.headers.get("x-audio-truncated") == "true":
            raise Refused(f"The service {self._name} stopped in the middle of {one_line(text, 60)!r}. Try again.")
        return Sound.of(response.content)

    async def _post(self, body: dict[str, Any]) -> httpx2.Response:
        """A request may cost money, so it is sent again only if the server surely did no work on it."""
        import openai

        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.25
        while True:
            try:
                return await self._client.post("/audio/speech", body=body, cast_to=httpx2.Response)
            except openai.APIStatusError as error:
                said = error.body.get("message") if isinstance(error.body, dict) else None
                said = str(said or error.body).replace(self._service.api_key or "\0", "[key]")
                problem = f"answered {error.status_code}: {one_line(said, 400)}"
                may_pass = error.status_code in _NOT_TAKEN and error.code != "insufficient_quota"
            except openai.APIConnectionError as error:
                may_pass = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
                problem = "cannot be reached." if may_pass else "gave no answer. The request was not sent again."
            if not may_pass or time.monotonic() + pause > deadline:
                raise Refused(f"The service {self._name} {problem}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 10)


@asynccontextmanager
async def speech_server(settings: Settings, name: str) -> AsyncIterator[SpeechServer]:
    import openai

    if not (service := settings.services.get(name)):
        raise Refused(f"This voice needs [services.{name}], which is not in this worker's settings.")
    async with openai.AsyncOpenAI(
        base_url=service.url if urlsplit(service.url).path else f"{service.url}/v1",
        api_key=service.api_key or "none",  # Left empty, the client would send the worker's own key.
        max_retries=0,
        timeout=_TIMEOUT,
    ) as client:
        yield SpeechServer(name, service, client)
