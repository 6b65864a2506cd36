"""Webhook targets, and the log of their deliveries."""

from fastapi import APIRouter

from ...activities.webhooks.addresses import add_target
from ...ontology.webhooks import AddedTarget, Delivery, NewTarget, Target
from .context import Admin, Stored
from .paging import Page, Paging

router = APIRouter(prefix="/api/webhooks", tags=["Webhooks"])


@router.post("", status_code=201)
async def add_webhook(new: NewTarget, store: Stored, _: Admin) -> AddedTarget:
    """The secret is shown only here."""
    return await add_target(store, new)


@router.get("")
async def list_webhooks(store: Stored, paging: Paging, _: Admin) -> Page[Target]:
    return paging.of(await store.webhooks.targets())


@router.get("/{webhook_id}")
async def get_webhook(webhook_id: str, store: Stored, _: Admin) -> Target:
    return await store.webhooks.target(webhook_id)


@router.delete("/{webhook_id}", status_code=204)
async def remove_webhook(webhook_id: str, store: Stored, _: Admin) -> None:
    """Its deliveries go with it, sent or not."""
    await store.webhooks.remove(webhook_id)


@router.post("/{webhook_id}/ping", status_code=202)
async def ping_webhook(webhook_id: str, store: Stored, _: Admin) -> Delivery:
    """Queue a test, which is tried once."""
    return await store.webhooks.ping(webhook_id)


@router.get("/{webhook_id}/deliveries")
async def list_deliveries(webhook_id: str, store: Stored, paging: Paging, _: Admin) -> Page[Delivery]:
    """Newest first."""
    found = await store.webhooks.deliveries(webhook_id, paging.reach, paging.cursor)
    return paging.cut(found, lambda delivery: delivery.number)


@router.post("/{webhook_id}/deliveries/{delivery_id}/redeliver", status_code=202)
async def redeliver(webhook_id: str, delivery_id: str, store: Stored, _: Admin) -> Delivery:
    """Send it again now, under the same webhook-id."""
    return await store.webhooks.redeliver(webhook_id, delivery_id)
