"""Arbiter: one for each host with units. It keeps the board, has its host start and stop units, and tells holders."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import Method, call, cause_of, history_is_long

with workflow.unsafe.imports_passed_through():
    from ..activities.arbiter.units import UnitActivities
    from ..ontology.arbitration import Board, Claim, Resident
    from ..ontology.leases import ARBITER, ASK, NEWS, Ask, News, Outcome, Report, UnitOrder

_SECONDS_BETWEEN_STOPS = 10


@workflow.defn(name=ARBITER)
class Arbiter:
    """All that it does follows from the board and can be repeated, so it may continue as new at any moment."""

    @workflow.init
    def __init__(self, board: Board) -> None:
        self._board = board.model_copy(deep=True)
        self._jobs: dict[tuple[str, str], asyncio.Task[None]] = {}  # At most one for each unit and each holder.
        self._has_news = True

    @workflow.run
    async def run(self, _: Board) -> None:
        board = self._board
        while not history_is_long():
            self._has_news, now = False, workflow.now()
            board.settle(now)
            self._hand_out_jobs()
            due = board.next_due(now)
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._has_news, timeout=due and due - now)
        workflow.continue_as_new(board)

    @workflow.signal(name=ASK, description="From a workflow that wants a lease, or gives one up")
    def ask(self, ask: Ask) -> None:
        self._board.ask(ask, workflow.now())
        self._has_news = True

    @workflow.signal(name="report", description="From the host's workers")
    def report(self, report: Report) -> None:
        self._board.hear(report, workflow.now())
        self._has_news = True

    @workflow.query(name="board")
    def board(self) -> Board:
        return self._board

    def _hand_out_jobs(self) -> None:
        board = self._board
        for name, resident in board.residents.items():
            if (key := ("unit", name)) not in self._jobs:
                if resident.phase == "starting":
                    self._begin(key, self._start(name))
                elif board.may_stop(name):
                    self._begin(key, self._stop(name, resident))
        for holder, claim in board.claims.items():
            if (key := ("holder", holder)) not in self._jobs and (news := board.news_for(claim)) != claim.told:
                self._begin(key, self._tell(holder, claim, news))

    def _begin(self, key: tuple[str, str], job: Coroutine[Any, Any, None]) -> None:
        async def work() -> None:
            await job
            del self._jobs[key]
            self._has_news = True

        self._jobs[key] = asyncio.create_task(work())

    async def _start(self, name: str) -> None:
        outcome = await self._order(UnitActivities.start, name, "Start")
        if outcome.failure:
            self._board.failed_to_start(name, outcome.failure)
        elif outcome.is_done:
            self._board.started(name)

    async def _stop(self, name: str, resident: Resident) -> None:
        if not (failure := (await self._order(UnitActivities.stop, name, "Stop")).failure):
            return self._board.stopped(name)
        resident.trouble, self._has_news = f"{name} has not stopped: {failure}", True
        return await workflow.sleep(_SECONDS_BETWEEN_STOPS, summary=f"Until the next try at stopping {name}")

    async def _order(self, method: Method[UnitOrder, Outcome], name: str, verb: str) -> Outcome:
        host = self._board.host
        try:
            return await call(method, UnitOrder(host=host, unit=name), f"{verb} {name}", host=host)
        except FailureError as error:
            return Outcome(failure=cause_of(error))

    async def _tell(self, holder: str, claim: Claim, news: News) -> None:
        with suppress(FailureError):  # It has ended.
            await workflow.get_external_workflow_handle(holder).signal(NEWS, news)
            if news.state != "refused":
                claim.told = news
                return
        self._board.drop([claim.ticket])
