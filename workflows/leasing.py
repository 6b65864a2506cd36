"""Holding a lease for as long as there is work under way, and no longer.

A lease is taken where work begins or goes on, and given up once no activity has been under way for a moment, whatever
the reason. A run borrows from arbiters. A thread borrows from the workflow that started it, with the same two signals.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError

from .calling import call_quickly, cover

with workflow.unsafe.imports_passed_through():
    from ..activities.arbiter.units import UnitActivities
    from ..ontology.leases import ASK, NEWS, Ask, LeaseNote, LeaseState, Need, News
    from ..ontology.state import Shift

_IDLE_SECONDS = 1
_PAUSES = (0.5, 1, 2, 4, 8, 16)  # While a lender is not there.
_SECONDS_TO_ASK_AGAIN, _MOST_SECONDS_TO_ASK_AGAIN = 60, 3600

T = TypeVar("T")


@dataclass
class _Borrower:
    ticket: str | None
    told: News
    refusal: str | None = None
    has_started: bool = False


class Lease:
    def __init__(self, state: LeaseState, run: str | None = None) -> None:
        """With `run`, its log says how the lease stands."""
        self._state, self._run = state, run
        self._waiters: set[object] = set()
        self._busy = 0
        self._under_way: list[asyncio.Task[Any]] = []
        self._borrowers: dict[str, _Borrower] = {}
        self._refusals: list[str] = []
        self._is_over = False
        self._duties: list[asyncio.Task[None]] = []

    def begin(self) -> None:
        """From here on it covers the calling task, and those which that creates."""
        workflow.set_signal_handler(NEWS, self.hear)
        workflow.set_signal_handler(ASK, self._hear_borrower)
        self._duties = [asyncio.create_task(duty()) for duty in (self._talk, self._give_up_when_idle, self._ask_again)]
        cover.set(self)

    def end(self) -> None:
        self._is_over = True
        self._give_up()
        cover.set(None)

    async def ended(self) -> None:
        await workflow.wait_condition(lambda: not self._state.outbox)
        for duty in self._duties:
            duty.cancel()

    @property
    def is_held(self) -> bool:
        return self._state.is_held

    async def take(self, unless: Callable[[], bool] = lambda: False) -> None:
        waiter, refusals = object(), len(self._refusals)
        self._waiters.add(waiter)
        try:
            await workflow.wait_condition(lambda: self.is_held or waiter not in self._waiters or unless())
        finally:
            self._waiters.discard(waiter)
        self._raise_if_refused(refusals)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    async def during(self, work: Coroutine[Any, Any, T]) -> T:
        """Work that would wait long for a unit which is not coming back ends with the reason instead."""
        task, refusals = asyncio.create_task(work), len(self._refusals)
        self._under_way.append(task)
        try:
            return await task
        except (FailureError, asyncio.CancelledError):
            self._raise_if_refused(refusals)
            raise
        finally:
            self._under_way.remove(task)

    @contextmanager
    def lent_to(self, child: str) -> Iterator[LeaseState]:
        """The child starts out holding it. Call `has_started` once it can be signalled."""
        news = News(ticket=child, state="granted")
        self._borrowers[child] = _Borrower(ticket=child, told=news)
        try:
            yield LeaseState(need={(me := workflow.info().workflow_id): []}, asked={me: news})
        finally:
            del self._borrowers[child]

    def has_started(self, child: str) -> None:
        self._borrowers[child].has_started = True

    def hear(self, news: News) -> None:
        for lender in [lender for lender, last in self._state.asked.items() if last.ticket == news.ticket]:
            self._state.asked[lender] = news
            if news.state == "refused":
                self._fail(news.why)

    def _hear_borrower(self, ask: Ask) -> None:
        if (borrower := self._borrowers.get(ask.holder)) and borrower.ticket != ask.ticket:
            borrower.ticket, borrower.refusal = ask.ticket, None

    def _fail(self, why: str) -> None:
        """The next who needs the lease asks afresh."""
        self._refusals.append(why)
        self._give_up()
        self._waiters.clear()
        for borrower in self._borrowers.values():
            borrower.refusal = why
        for task in self._under_way:
            task.cancel()

    def _raise_if_refused(self, refusals: int) -> None:
        if len(self._refusals) > refusals:
            raise ApplicationError(self._refusals[-1], non_retryable=True) from None

    def _give_up(self) -> None:
        self._state.outbox += [(lender, None) for lender in self._state.asked]
        self._state.asked.clear()

    @property
    def _is_wanted(self) -> bool:
        return bool(self._waiters) or any(one.ticket and not one.refusal for one in self._borrowers.values())

    async def _give_up_when_idle(self) -> None:
        def is_idle() -> bool:
            return bool(self._state.asked) and not (self._busy or self._under_way or self._is_wanted)

        while True:
            await workflow.wait_condition(is_idle)
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: not is_idle(), timeout=_IDLE_SECONDS)
            if is_idle():
                self._give_up()

    async def _ask_again(self) -> None:
        """An arbiter that somebody terminates forgets what it heard in its last second."""
        state, seconds = self._state, _SECONDS_TO_ASK_AGAIN
        while True:
            await workflow.wait_condition(lambda: state.is_unanswered)
            try:
                await workflow.wait_condition(lambda: not state.is_unanswered, timeout=seconds)
                seconds = _SECONDS_TO_ASK_AGAIN
            except TimeoutError:
                state.outbox += [(lender, news.ticket) for lender, news in state.asked.items()]
                seconds = min(seconds * 2, _MOST_SECONDS_TO_ASK_AGAIN)

    async def _talk(self) -> None:
        """One message at a time, which keeps them in order."""
        while True:
            await workflow.wait_condition(lambda: self._next_word() is not None)
            if word := self._next_word():
                await word()

    def _next_word(self) -> Callable[[], Coroutine[Any, Any, None]] | None:
        state = self._state
        if state.outbox:
            return self._send
        if self._is_over:
            return None
        if self._is_wanted and (lender := state.next_lender):
            return lambda: self._ask(lender)
        for child, borrower in self._borrowers.items():
            if borrower.has_started and (news := self._news_for(borrower)) and news != borrower.told:
                return lambda: self._tell(child, borrower, news)
        return self._note if self._run and state.standing not in (None, state.noted) else None

    async def _ask(self, lender: str) -> None:
        ticket = workflow.uuid4().hex[:16]
        self._state.asked[lender] = News(ticket=ticket, state="waiting")
        self._state.outbox.append((lender, ticket))

    async def _send(self) -> None:
        info, (lender, ticket) = workflow.info(), self._state.outbox[0]
        units = self._state.need[lender] if ticket else []
        ask = Ask(holder=info.workflow_id, execution=info.first_execution_run_id, ticket=ticket, units=units)
        for pause in _PAUSES:
            with suppress(FailureError):
                await workflow.get_external_workflow_handle(lender).signal(ASK, ask)
                break
            if self._is_over:  # An arbiter that comes back sees for itself that this holder has ended.
                break
            await workflow.sleep(pause)
        else:
            why = f"There is no {lender}. Start a worker on that host, with the units in its config.toml."
            self.hear(News(ticket=ticket or "", state="refused", why=why))
        del self._state.outbox[0]

    def _news_for(self, borrower: _Borrower) -> News | None:
        if not borrower.ticket:
            return None
        if borrower.refusal:
            return News(ticket=borrower.ticket, state="refused", why=borrower.refusal)
        return News(ticket=borrower.ticket, state="granted" if self.is_held else "waiting")

    async def _tell(self, child: str, borrower: _Borrower, news: News) -> None:
        borrower.told = news
        with suppress(FailureError):  # It may just have ended.
            await workflow.get_external_workflow_handle(child).signal(NEWS, news)

    async def _note(self) -> None:
        state, standing = self._state, self._state.standing
        if self._run and standing:
            state.notes += 1
            note = LeaseNote(run=self._run, number=state.notes, standing=standing, need=state.need)
            with suppress(FailureError):
                await call_quickly(UnitActivities.note, note, f"Lease: {standing.state}", host=None)
            state.noted = standing


def own_lease() -> Lease | None:
    return lease if isinstance(lease := cover.get(), Lease) else None


async def until_free_to_work(shift: Shift) -> None:
    """Until it is neither paused nor without its lease, or else is halted. Waiting here is on no clock."""
    lease = own_lease()
    while not shift.orders.halted:
        if shift.orders.paused:
            await workflow.wait_condition(lambda: shift.orders.halted or not shift.orders.paused)
        elif lease and not lease.is_held:
            await lease.take(unless=lambda: shift.orders.halted or shift.orders.paused)
        else:
            return


@asynccontextmanager
async def leased(need: Need | None) -> AsyncIterator[None]:
    """For work outside a run, which waits for nobody in between."""
    if not need:
        yield
        return
    lease = Lease(LeaseState.of(need))
    lease.begin()
    try:
        with lease.in_use():
            await lease.take()
            yield
    finally:
        lease.end()
        await lease.ended()
