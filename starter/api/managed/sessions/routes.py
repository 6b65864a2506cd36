"""Every route of sessions."""

from fastapi import APIRouter

from . import events, lifecycle, listing, threads

router = APIRouter()
for _module in (lifecycle, listing, events, threads):
    router.include_router(_module.router)
