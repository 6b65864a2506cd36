"""Reading the arbiters' boards."""

import asyncio
from typing import TYPE_CHECKING

from temporalio.client import Client
from temporalio.service import RPCError

from ..activities.arbiter.attendant import board_of
from ..activities.arbiter.berth import Berth
from ..activities.arbiter.registry import catalog_of
from ..ontology.arbitration import Board, Resident
from ..ontology.errors import LongshiftError
from ..ontology.leases import ARBITER, Footprint, HostView, arbiter_id
from ..settings import Settings

if TYPE_CHECKING:
    from .client import Longshift


async def open_arbiters(temporal: Client) -> list[str]:
    listed = temporal.list_workflows(f"WorkflowType = '{ARBITER}' AND ExecutionStatus = 'Running'")
    return [one.id async for one in listed]


async def hosts_with_units(client: "Longshift") -> list[HostView]:
    """Starts no worker, which would set runs going that `down` had stopped."""
    settings, boards = client.settings, []
    if client.stack.status().running:
        temporal = await client.temporal(worker=False)
        try:
            hosts = {settings.host_id, *(name.removeprefix(arbiter_id("")) for name in await open_arbiters(temporal))}
            boards = [board for board in await asyncio.gather(*(board_of(temporal, h) for h in sorted(hosts))) if board]
        except RPCError as error:
            raise LongshiftError(f"No worker answered for the arbiter: {error}") from None
    return [board.view() for board in boards or [_from_the_home(settings)] if board.catalog.units or board.residents]


def _from_the_home(settings: Settings) -> Board:
    board = Board(host=settings.host_id, catalog=catalog_of(settings))
    for name, berth in Berth.occupied(settings.home).items():
        footprint = board.catalog.units.get(name) or Footprint(gpu="", mb=0)
        board.residents[name] = Resident(footprint=footprint, life=0, phase="ready" if berth.is_up else "stopping")
    return board
