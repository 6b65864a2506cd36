"""Turning text into vectors, with a small model on this machine or with a slot's `/embeddings`."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx2

from ...ontology.errors import LongshiftError
from ...settings import Settings, Slot
from ...store.knowledge.vectors import NoVectors, Vector
from ..models.failures import Outage, classify
from ..models.slots import Slots
from ..network.trust import verification

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_PROBE = "The quick brown fox keeps 3 backups of its database."
_SECONDS = 60
_PAUSES = (1, 4, 15)
# Passages take turns on one thread, so that a seed job leaves processors for runs and never delays a query.
_BULK = ThreadPoolExecutor(1, "embedding")


@dataclass(frozen=True)
class Embedded:
    model: str
    probe: Vector  # The model's vector for a fixed sentence, by which it is recognised.
    vectors: list[Vector]


async def embed(settings: Settings, texts: Sequence[str], *, in_bulk: bool = False) -> Embedded:
    """Raises NoVectors. In bulk, a busy server is waited for a little."""
    if not settings.embedding_slot:
        return await asyncio.get_running_loop().run_in_executor(_BULK if in_bulk else None, _locally, settings, texts)
    try:
        if not (model := settings.embedding_model):
            raise LongshiftError("needs the setting embedding_model too.")
        slot = Slots(settings).get(settings.embedding_slot)
        probe, *vectors = await _patiently(slot, model, [_PROBE, *texts], _PAUSES if in_bulk else ())
    except (LongshiftError, Outage) as error:
        raise NoVectors(f"The embedding slot {settings.embedding_slot!r}: {str(error).rstrip('.')}.") from None
    return Embedded(model, probe, vectors)


def _locally(settings: Settings, texts: Sequence[str]) -> Embedded:
    from .onnx import loaded  # Slow to import, so it is done off the loop too.

    folder = settings.model_folder("embeddings")
    model = loaded(name := settings.embedding_model or DEFAULT_MODEL, folder)
    return Embedded(name, model.remembered(_PROBE), list(map(model.vector, texts)))


async def _patiently(slot: Slot, model: str, texts: list[str], pauses: Sequence[float]) -> list[Vector]:
    for pause in pauses:
        try:
            return await _ask(slot, model, texts)
        except Outage as outage:
            if outage.unreachable:
                raise
            await asyncio.sleep(min(outage.retry_after or pause, _SECONDS))
    return await _ask(slot, model, texts)


async def _ask(slot: Slot, model: str, texts: list[str]) -> list[Vector]:
    headers = {"Authorization": f"Bearer {slot.api_key}"} if slot.api_key else {}
    body = {"model": model, "input": texts, "encoding_format": "float"}
    try:
        async with httpx2.AsyncClient(verify=verification(), timeout=httpx2.Timeout(_SECONDS, connect=5)) as http:
            response = await http.post(f"{slot.base_url}/embeddings", json=body, headers=headers)
    except httpx2.HTTPError as error:
        raise Outage(f"does not answer ({type(error).__name__})", unreachable=True) from None
    if not response.is_success:
        failure = classify(response.status_code, response.text, response.headers, slot.api_key)
        raise failure if isinstance(failure, Outage | LongshiftError) else LongshiftError("takes too little text.")
    try:
        return await asyncio.to_thread(_vectors_in, response, len(texts))
    except (ValueError, LookupError, TypeError, ArithmeticError):
        raise LongshiftError("did not answer with one vector for each text.") from None


def _vectors_in(response: httpx2.Response, count: int) -> list[Vector]:
    by_index = {item["index"]: item["embedding"] for item in response.json()["data"]}
    vectors = [by_index[index] for index in range(count)]
    lengths = [math.hypot(*vector) for vector in vectors]
    if len(set(map(len, vectors))) > 1 or not all(0 < length < math.inf for length in lengths):
        raise ValueError
    return [[value / length for value in vector] for vector, length in zip(vectors, lengths, strict=True)]
