"""Delivering webhooks. Every worker runs a courier, and the outbox keeps them from taking the same delivery."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

import httpx2
from standardwebhooks import Webhook

from ...ontology.content import title_of
from ...ontology.errors import LongshiftError
from ...ontology.webhooks import PING, Attempt
from ...store.database import OUTAGES, Store
from ...store.webhooks import Claim
from ..network.requests import send_to
from ..network.trust import verification
from .addresses import addresses_of
from .payloads import payload

_RETRY_SECONDS = (2, 10, 60, 300, 1800, 2 * 3600, 5 * 3600, 8 * 3600, 8 * 3600)
_LONGEST_RETRY_AFTER = 3600
_ATTEMPT_SECONDS = 15
_LEASE = timedelta(seconds=_ATTEMPT_SECONDS + 10)
_LOOK_AGAIN_SECONDS = 30
_SHORTEST_PAUSE, _OUTAGE_PAUSE = 0.05, 2
_BYTES_READ = 1024
_GONE = 410

logger = logging.getLogger(__name__)


def retry_in(tries: int, status_code: int | None, retry_after: str) -> timedelta | None:
    """None once it is time to give up."""
    if tries > len(_RETRY_SECONDS) or status_code == _GONE:
        return None
    asked = min(int(retry_after[:9]), _LONGEST_RETRY_AFTER) if retry_after.isascii() and retry_after.isdigit() else 0
    return timedelta(seconds=max(asked, _RETRY_SECONDS[tries - 1] * random.uniform(0.9, 1.1)))


class Courier:
    """Sends to each target one delivery at a time, so that a slow receiver holds up no other."""

    def __init__(self, store: Store, api_url: Callable[[], str]) -> None:
        self._store, self._api_url = store, api_url
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._has_news = asyncio.Event()

    async def deliver_forever(self) -> None:
        try:
            while True:
                self._has_news.clear()
                try:
                    pause = await self._send_what_is_due()
                except Exception as error:
                    pause = _OUTAGE_PAUSE
                    if not isinstance(error, OUTAGES):
                        logger.warning("Could not look for webhooks to deliver: %r", error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), pause)
        finally:
            for task in self._sending.values():
                task.cancel()

    async def _send_what_is_due(self) -> float:
        """Returns the seconds until it is worth looking again."""
        outbox = self._store.webhooks
        await outbox.listen(self._hear)
        for claim in await outbox.claim(list(self._sending), _LEASE):
            self._sending[claim.target_id] = asyncio.create_task(self._deliver(claim))
        due = await outbox.next_due(list(self._sending))
        return (
            _LOOK_AGAIN_SECONDS if due is None else min(max(due.total_seconds(), _SHORTEST_PAUSE), _LOOK_AGAIN_SECONDS)
        )

    def _hear(self, _notice: str | None) -> None:
        self._has_news.set()

    async def _deliver(self, claim: Claim) -> None:
        try:
            attempt, retry_after = await self._attempt(claim, await payload(self._store, claim, self._api_url()))
            pause = None if claim.type == PING else retry_in(claim.tries, attempt.status_code, retry_after)
            await self._store.webhooks.record(claim, attempt, pause)
        except Exception as error:
            logger.warning("Webhook delivery %s will be tried again: %r", claim.id, error)
        finally:
            del self._sending[claim.target_id]
            self._has_news.set()

    async def _attempt(self, claim: Claim, body: bytes) -> tuple[Attempt, str]:
        """How it went, and the receiver's Retry-After."""
        at, started = datetime.now(UTC), time.monotonic()
        status_code, error, retry_after = None, None, ""
        try:
            url = httpx2.URL(self._store.sealer.decrypt(claim.sealed_url))
            headers = {
                "content-type": "application/json",
                "accept-encoding": "identity",
                "user-agent": "Longshift",
                "webhook-id": claim.id,
                "webhook-timestamp": str(int(at.timestamp())),
                "webhook-signature": Webhook(self._store.sealer.decrypt(claim.sealed_secret)).sign(claim.id, at, body),
            }
            # A proxy would resolve the name itself, so none is used.
            http = httpx2.AsyncClient(verify=verification(), trust_env=False, timeout=httpx2.Timeout(None, connect=5))
            async with asyncio.timeout(_ATTEMPT_SECONDS), http:
                response = await send_to(http, await addresses_of(url), "POST", url, headers, body)
                status_code, retry_after = response.status_code, response.headers.get("retry-after", "")
                if not response.is_success:
                    error = f"The receiver answered {status_code}. {await _start_of(response)}".strip()
        except TimeoutError:
            error = f"The receiver took over {_ATTEMPT_SECONDS} s."
        except (httpx2.HTTPError, OSError, LongshiftError) as failure:
            error = title_of(str(failure)) or type(failure).__name__
        duration_ms = round((time.monotonic() - started) * 1000)
        return Attempt(at=at, duration_ms=duration_ms, status_code=status_code, error=error), retry_after


async def _start_of(response: httpx2.Response) -> str:
    async with aclosing(response.aiter_raw(_BYTES_READ)) as chunks:  # pyright: ignore[reportArgumentType]
        return title_of((await anext(chunks, b"")).decode(errors="replace"))
