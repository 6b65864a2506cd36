"""The few routes of ComfyUI that a render needs."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from ....ontology.errors import BadInput
from ....settings import Service, Settings
from .graph import Nodes
from .replies import Outcome, Queue, Receipt, RenderFailed, Upload

OUTAGE_SECONDS = 120  # Enough for ComfyUI to start again.
POLL_SECONDS = 0.5

_TIMEOUT = httpx2.Timeout(60, connect=5)
_SECONDS_TO_CANCEL = 5
_GATEWAY_ERRORS = (502, 503, 504)

T = TypeVar("T")


class _Down(Exception):
    pass


def service_of(settings: Settings, name: str) -> Service:
    if service := settings.services.get(name):
        return service
    raise BadInput(
        f'The service {name} is not set up. Add [services.{name}] with url = "http://127.0.0.1:8188", or wherever '
        f"ComfyUI listens, to {settings.home / 'config.toml'}, and restart the worker: `longshift down`, then `up`."
    )


class ComfyUi:
    def __init__(self, name: str, http: httpx2.AsyncClient, most_mb: int) -> None:
        self.name, self._http, self._most_mb = name, http, most_mb

    @classmethod
    @asynccontextmanager
    async def at(cls, settings: Settings, name: str) -> AsyncIterator["ComfyUi"]:
        service = service_of(settings, name)
        # Uncompressed, so that the cap on an answer's size also caps memory.
        headers = {"Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {service.api_key}"} if service.api_key else {}
        async with httpx2.AsyncClient(base_url=service.url, headers=headers, timeout=_TIMEOUT) as http:
            yield cls(name, http, settings.max_file_mb)

    async def queue(self) -> Queue:
        return self._parsed(Queue, await self._patiently("GET", "/queue"))

    async def outcome(self, job: str) -> Outcome | None:
        return self._parsed(dict[str, Outcome], await self._patiently("GET", f"/history/{job}")).get(job)

    async def download(self, file: dict[str, str]) -> bytes:
        return await self._patiently("GET", "/view", params=file)

    async def upload(self, image: bytes, suffix: str) -> str:
        """The name by which a graph loads it. It comes from the content, so twice is as good as once."""
        form = {"subfolder": "longshift", "overwrite": "true"}
        files = {"image": (hashlib.sha256(image).hexdigest() + suffix, image)}
        stored = self._parsed(Upload, await self._patiently("POST", "/upload/image", data=form, files=files))
        return f"{stored.subfolder}/{stored.name}"

    async def submit(self, job: str, nodes: Nodes) -> str:
        """What is wrong with the graph, if anything. It is sent once: ComfyUI would queue the same id twice."""
        try:
            status, body = await self._send("POST", "/prompt", json={"prompt": nodes, "prompt_id": job})
        except _Down:
            return ""  # The queue will show whether it arrived.
        if status not in (200, 400):
            raise self._unexpected("/prompt", status)
        receipt = self._parsed(Receipt, body)
        if receipt.prompt_id and (receipt.faults or receipt.prompt_id != job):
            await self.cancel(receipt.prompt_id)
        if receipt.prompt_id != job and not receipt.faults:
            raise RenderFailed(f"The service {self.name} is too old to take a job's id. Its operator must update it.")
        return receipt.faults

    async def cancel(self, job: str) -> None:
        """Touches no other job. A server that cannot be reached is left to finish it."""
        with suppress(_Down, RenderFailed, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CANCEL):
                if (await self._send("POST", f"/api/jobs/{job}/cancel"))[0] == 200:
                    return
                # Before that route there were these two, and the oldest servers interrupt whatever is running.
                await self._send("POST", "/queue", json={"delete": [job]})
                if (await self.queue()).runs(job):
                    await self._send("POST", "/interrupt", json={"prompt_id": job})

    async def _patiently(self, method: str, route: str, **options: Any) -> bytes:
        give_up = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                status, body = await self._send(method, route, **options)
            except _Down as down:
                if time.monotonic() > give_up:
                    raise RenderFailed(
                        f"The service {self.name} has not answered for {OUTAGE_SECONDS} s ({down}). "
                        f"Its operator must start ComfyUI, or correct services.{self.name}.url."
                    ) from None
                await asyncio.sleep(POLL_SECONDS)
                continue
            if status != 200:
                raise self._unexpected(route, status)
            return body

    async def _send(self, method: str, route: str, **options: Any) -> tuple[int, bytes]:
        body = bytearray()
        try:
            async with self._http.stream(method, route, **options) as response:
                if response.status_code in _GATEWAY_ERRORS:
                    raise _Down(f"status {response.status_code}")
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > self._most_mb << 20:
                        raise RenderFailed(f"ComfyUI's answer is over {self._most_mb} MB (max_file_mb).")
        except httpx2.TransportError as error:
            raise _Down(type(error).__name__) from None
        return response.status_code, bytes(body)

    def _parsed(self, kind: type[T], body: bytes) -> T:
        try:
            return TypeAdapter(kind).validate_json(body)
        except ValidationError:
            raise RenderFailed(f"What answers at services.{self.name}.url does not speak ComfyUI's API.") from None

    def _unexpected(self, route: str, status: int) -> RenderFailed:
        check = f"services.{self.name}.{'api_key' if status in (401, 403) else 'url'}"
        return RenderFailed(f"ComfyUI answered {route} with {status}. Its operator should check its log, and {check}.")
