"""A worker's watch over its host's arbiter, which it tells whatever has changed behind its back.

So the arbiter needs no timer to notice a dead unit or holder, and its history stands still while nothing happens.
"""

import asyncio
import fcntl
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from ...ontology.arbitration import Board, Claim
from ...ontology.leases import ARBITER, Fall, Report, arbiter_id
from ...ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ...settings import Settings
from ..suspects import Suspects
from .berth import Berth, attendance
from .registry import catalog_of

_EVERY_SECONDS = 1
_PATIENCE = timedelta(seconds=10)
_ALIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

logger = logging.getLogger(__name__)


async def board_of(client: Client, host: str) -> Board | None:
    """None if the host has no open arbiter."""
    try:
        return await client.get_workflow_handle(arbiter_id(host)).query(
            "board", result_type=Board, reject_condition=QueryRejectCondition.NOT_OPEN, rpc_timeout=_PATIENCE
        )
    except WorkflowQueryRejectedError as rejection:
        return await board_of(client, host) if rejection.status in _ALIVE else None
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


class Attendant:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._catalog = catalog_of(settings)
        self._suspects = Suspects(client)
        self._board = Board(host=settings.host_id)  # As last seen.

    @asynccontextmanager
    async def on_duty(self) -> AsyncIterator[None]:
        """Enter it before polling, so that no lease is granted on what an earlier worker reported."""
        presence = attendance(self._settings.home)
        if not (self._catalog.units or presence.exists()):
            yield
            return
        self._settings.folder(presence.parent.name)
        with presence.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            await self._send(Report(catalog=self._catalog, present=[*Berth.occupied(self._settings.home)]))
            attending = asyncio.create_task(self._attend())
            try:
                yield
            finally:
                attending.cancel()

    async def _attend(self) -> None:
        """A host whose last unit has left the settings goes on until its arbiter has nothing left to do."""
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            try:
                await self._round()
            except Exception as error:
                logger.warning("Could not attend to the arbiter: %r", error)
                continue
            if not (self._catalog.units or self._board.claims or self._board.residents):
                return attendance(self._settings.home).unlink(missing_ok=True)

    async def _round(self) -> None:
        """The board is read before the facts, so that they are at least as new."""
        seen = await board_of(self._client, self._board.host)
        board = self._board = seen or self._board
        gone, falls, present = await self._gone(board), self._falls(board), [*Berth.occupied(self._settings.home)]
        if not seen or gone or falls or {*present} - board.residents.keys():
            await self._send(Report(catalog=None if seen else self._catalog, present=present, falls=falls, gone=gone))

    async def _send(self, report: Report) -> None:
        """An arbiter that was terminated begins again where it was last seen."""
        await self._client.start_workflow(
            ARBITER,
            self._board,
            id=arbiter_id(self._board.host),
            task_queue=TASK_QUEUE,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            start_signal="report",
            start_signal_args=[report],
        )

    def _falls(self, board: Board) -> list[Fall]:
        return [
            Fall(unit=name, life=resident.life, why=berth.why_failed)
            for name, resident in board.residents.items()
            if resident.phase == "ready" and not (berth := Berth.of(self._settings.home, name)).is_up
        ]

    async def _gone(self, board: Board) -> list[str]:
        chosen = await self._suspects.among({holder: claim.since for holder, claim in board.claims.items()})
        return [board.claims[holder].ticket for holder in chosen if not await self._lives(holder, board.claims[holder])]

    async def _lives(self, holder: str, claim: Claim) -> bool:
        try:
            found = await self._client.get_workflow_handle(holder).describe(rpc_timeout=_PATIENCE)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return found.status in _ALIVE and found.raw_info.first_run_id == claim.execution
