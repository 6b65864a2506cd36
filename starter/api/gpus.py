"""GPUs, their units and their leases."""

from fastapi import APIRouter

from ...ontology.leases import HostView
from ..gpus import hosts_with_units
from .context import Admin, Client
from .paging import Page, Paging

router = APIRouter(prefix="/api/gpus", tags=["GPUs"])


@router.get("")
async def list_gpus(client: Client, paging: Paging, _: Admin) -> Page[HostView]:
    """One item for each host that has units."""
    return paging.of(await hosts_with_units(client))
