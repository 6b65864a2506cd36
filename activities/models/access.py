"""Getting at an agent's model, with the server's failures turned into a durable wait or a named end."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import lru_cache

from temporalio import activity
from temporalio.exceptions import ApplicationError

from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...store.log import Position
from ...store.runs import Pulse
from ..operators.steering import budget_of
from ..services import PinnedRun, Services
from .endpoint import Endpoint, Endpoints
from .failures import Outage
from .replies import Reply
from .slots import Slots

_FIRST_CONTACT_SECONDS = 30
_LONGEST_PAUSE = 10


def _outages() -> tuple[int, int]:
    """How many earlier tries of this activity met an outage, and how many of those the server turned away."""
    met, turned_away = activity.info().heartbeat_details or (0, 0)
    return met, turned_away


def lost_requests() -> int:
    """Earlier tries that may have reached the model: a worker died or stalled in them, or their stream broke."""
    return max(0, activity.info().attempt - 1 - _outages()[1])


def span(agent: ev.Agent, reply: Reply, purpose: ev.Purpose, started: float) -> ev.ModelRequestEnd:
    return ev.ModelRequestEnd(
        model=agent.model,
        slot=agent.slot,
        purpose=purpose,
        model_usage=reply.usage,
        finish_reason=reply.finish_reason,
        duration_ms=round((time.monotonic() - started) * 1000),
        provider_state=reply.provider_state,
    )


class ModelAccess:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.endpoints = Endpoints(services.settings)
        self._unseal = lru_cache(maxsize=1000)(services.store.sealer.unseal)

    async def open(self, run: PinnedRun, agent: ev.Agent, pulse: Pulse | None = None) -> Endpoint:
        if run.replies is not None:
            raise LongshiftError(f"The recording has no reply here for {agent.id}: this run has taken another course.")
        # Read on every turn, because `resume` may have replaced the key.
        sealed = (pulse or await self._services.store.runs.pulse(run.id)).sealed_slot
        slot = Slots(self._services.settings, self._unseal(sealed) if sealed else None).get(agent.slot)
        endpoint = await self.endpoints.open(slot, agent)
        budget, _ = await budget_of(self._services, run)
        endpoint.needs_a_price = bool(budget and budget.usd)
        return endpoint

    @asynccontextmanager
    async def endpoint(
        self, run: PinnedRun, at: Position, agent: ev.Agent, pulse: Pulse | None = None, *, after_end: bool = False
    ) -> AsyncIterator[Endpoint]:
        endpoint = await self.open(run, agent, pulse)
        try:
            yield endpoint
        except LongshiftError as error:
            raise LongshiftError(f"{endpoint} {error}") from None
        except Outage as outage:
            self.endpoints.ask_again_next_time(endpoint)
            raise await self._wait_or_give_up(run, at, f"{endpoint} {outage}".rstrip("."), outage, after_end) from None

    async def _wait_or_give_up(
        self, run: PinnedRun, at: Position, cause: str, outage: Outage, after_end: bool
    ) -> Exception:
        # Patience is counted in tries, so that time spent with the worker down does not use it up.
        attempt, patience = _outages()[0] + 1, self._services.settings.model_outage_seconds
        activity.heartbeat(attempt, _outages()[1] + (not outage.was_accepted))
        pauses = [min(0.25 * 2 ** min(number, 10), _LONGEST_PAUSE) for number in range(1, attempt + 1)]
        waited, pause = sum(pauses[:-1]), outage.retry_after or pauses[-1]
        if waited >= patience:
            return LongshiftError(f"{cause}. Gave up after {patience} s; model_outage_seconds waits longer.")
        looks_misplaced = outage.unreachable and waited >= _FIRST_CONTACT_SECONDS
        if looks_misplaced and not (await self._services.store.runs.get(run.id)).usage.requests:
            return LongshiftError(f"{cause}. It never answered in this run. Check its address and that it is up.")
        if attempt.bit_count() == 1:  # Ever rarer, so that a long outage does not flood the log.
            notice = ev.Notice(text=f"{cause}. Trying again in {pause:.3g} s.")
            await self._services.log.append(at._replace(name=f"{at.name}/try{attempt}"), notice, after_end=after_end)
        return ApplicationError(cause, type="ModelOutage", next_retry_delay=timedelta(seconds=pause))
