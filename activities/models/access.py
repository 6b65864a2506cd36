"""Getting at an agent's model, with the server's failures turned into a durable wait or a named end."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import lru_cache

from cachetools import LRUCache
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
from .fallback import Downtime
from .replies import Reply
from .slots import Slots

_FIRST_CONTACT_SECONDS = 30
_LONGEST_PAUSE = 10


def _outages() -> tuple[int, int]:
    """How many earlier tries of this activity met an outage, and how many of those the server turned away."""
    met, turned_away, _ = activity.info().heartbeat_details or (0, 0, False)
    return met, turned_away


def _is_the_fallbacks_turn() -> bool:
    """The last try may have been another worker's."""
    return bool((details := activity.info().heartbeat_details) and details[2])


def lost_requests() -> int:
    """Earlier tries that may have reached the model: a worker died or stalled in them, or their stream broke."""
    return max(0, activity.info().attempt - 1 - _outages()[1])


def _named(agent: ev.Agent) -> str:
    return f"{agent.model} on slot {agent.slot}"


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
        self._downtime = Downtime()
        self._fell_back: LRUCache[tuple[str, str, str], bool] = LRUCache(10_000)  # By run, slot and model.

    async def open(self, run: PinnedRun, agent: ev.Agent, pulse: Pulse | None = None) -> Endpoint:
        """The agent's model or, while that is down, its fallback. The endpoint's `agent` says which."""
        if run.replies is not None:
            raise LongshiftError(f"The recording has no reply here for {agent.id}: this run has taken another course.")
        # Read on every turn, because `resume` may have replaced the key.
        sealed = (pulse or await self._services.store.runs.pulse(run.id)).sealed_slot
        slots = Slots(self._services.settings, self._unseal(sealed) if sealed else None)
        slot, fallback = slots.get(agent.slot), slots.fallback(agent.slot, agent.model)
        if fallback and (self._downtime.is_down(slot, agent.model) or _is_the_fallbacks_turn()):
            moved = agent.model_copy(update={"slot": fallback[0], "model": fallback[1]})
            endpoint = await self.endpoints.open(slots.get(moved.slot), moved)
            endpoint.stands_in_for = slot
        else:
            endpoint = await self.endpoints.open(slot, agent)
            endpoint.has_a_fallback = bool(fallback)
        budget, _ = await budget_of(self._services, run)
        endpoint.needs_a_price = bool(budget and budget.usd)
        return endpoint

    @asynccontextmanager
    async def endpoint(
        self, run: PinnedRun, at: Position, agent: ev.Agent, pulse: Pulse | None = None, *, after_end: bool = False
    ) -> AsyncIterator[Endpoint]:
        started, endpoint = time.monotonic(), await self.open(run, agent, pulse)
        whose = run.id, agent.slot, agent.model
        if endpoint.stands_in_for and whose not in self._fell_back:
            self._fell_back[whose] = True
            text = f"{_named(agent)} is down. Its fallback, {_named(endpoint.agent)}, stands in."
            await self._tell(at, "fallback", text, after_end)
        try:
            yield endpoint
        except LongshiftError as error:
            raise LongshiftError(f"{endpoint} {error}") from None
        except Outage as outage:
            self.endpoints.ask_again_next_time(endpoint)
            cause = f"{endpoint} {outage}".rstrip(".")
            if endpoint.stands_in_for:  # With both down, they are tried by turns.
                self._downtime.wake(endpoint.stands_in_for, agent.model)
            elif endpoint.has_a_fallback and self._downtime.failed(
                endpoint.slot, agent.model, started, outage.retry_after
            ):
                raise await self._fall_back(at, cause, outage, after_end) from None
            raise await self._wait_or_give_up(run, at, endpoint, cause, outage, after_end) from None
        if endpoint.has_a_fallback and endpoint.has_answered:
            self._downtime.answered(endpoint.slot, agent.model)
            if self._fell_back.pop(whose, False):
                await self._tell(at, "back", f"{_named(agent)} answers again.", after_end)

    async def _tell(self, at: Position, name: str, text: str, after_end: bool) -> None:
        await self._services.log.append(
            at._replace(name=f"{at.name}/{name}"), ev.Notice(text=text), after_end=after_end
        )

    async def _fall_back(self, at: Position, cause: str, outage: Outage, after_end: bool) -> Exception:
        met, turned_away = _outages()
        activity.heartbeat(met + 1, turned_away + (not outage.was_accepted), True)
        if not met:
            await self._tell(at, "down", f"{cause}.", after_end)
        return ApplicationError(cause, type="ModelOutage", next_retry_delay=timedelta(milliseconds=1))

    async def _wait_or_give_up(
        self, run: PinnedRun, at: Position, endpoint: Endpoint, cause: str, outage: Outage, after_end: bool
    ) -> Exception:
        # Patience is counted in tries, so that time spent with the worker down does not use it up.
        attempt, patience = _outages()[0] + 1, self._services.settings.model_outage_seconds
        activity.heartbeat(attempt, _outages()[1] + (not outage.was_accepted), False)
        pauses = [min(0.25 * 2 ** min(number, 10), _LONGEST_PAUSE) for number in range(1, attempt + 1)]
        waited, pause = sum(pauses[:-1]), outage.retry_after or pauses[-1]
        if endpoint.stands_in_for:  # The agent's own model may be back long before that.
            pause = min(pause, _LONGEST_PAUSE)
        if waited >= patience:
            return LongshiftError(f"{cause}. Gave up after {patience} s; model_outage_seconds waits longer.")
        looks_misplaced = outage.unreachable and waited >= _FIRST_CONTACT_SECONDS and not endpoint.has_a_fallback
        if looks_misplaced and not (await self._services.store.runs.get(run.id)).usage.requests:
            return LongshiftError(f"{cause}. It never answered in this run. Check its address and that it is up.")
        if attempt.bit_count() == 1:  # Ever rarer, so that a long outage does not flood the log.
            await self._tell(at, f"try{attempt}", f"{cause}. Trying again in {pause:.3g} s.", after_end)
        return ApplicationError(cause, type="ModelOutage", next_retry_delay=timedelta(seconds=pause))
