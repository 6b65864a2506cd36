"""Environments. A session takes its sandbox's settings from one as it is created."""

from typing import Any, Literal

from fastapi import APIRouter

from ....composition.managed.environments import Environment, EnvironmentDefinition
from ....composition.managed.template import sandbox_for
from ....composition.managed.wire import MetadataPatch, Wire, checked, merged, patched
from ..context import Client, Stored
from .paging import Listing, Page

router = APIRouter(prefix="/environments", tags=["Managed Agents: environments"])


class EnvironmentChange(Wire):
    """What is left out stays, also within `config`."""

    name: str | None = None
    description: str | None = None
    config: dict[str, Any] | None = None
    scope: str | None = None
    metadata: MetadataPatch = None

    def applied_to(self, old: dict[str, Any]) -> EnvironmentDefinition:
        changes = self.model_dump(exclude_none=True) | self.given("name", "config", "scope")
        metadata = patched(old["metadata"], {key: value or None for key, value in (self.metadata or {}).items()})
        return checked(EnvironmentDefinition, merged(old, changes) | {"metadata": metadata})


class DeletedEnvironment(Wire):
    type: Literal["environment_deleted"] = "environment_deleted"
    id: str
    environment_id: str


@router.post("")
async def create_environment(new: EnvironmentDefinition, store: Stored, client: Client) -> Environment:
    sandbox_for(new.config, client.settings)
    return Environment.of(await store.managed.add("environment", new.model_dump()))


@router.get("")
async def list_environments(store: Stored, listing: Listing) -> Page[Environment]:
    return await listing.of(store, "environment", Environment.of)


@router.get("/{environment_id}")
async def get_environment(environment_id: str, store: Stored) -> Environment:
    return Environment.of(await store.managed.get("environment", environment_id))


@router.post("/{environment_id}")
async def update_environment(
    environment_id: str, change: EnvironmentChange, store: Stored, client: Client
) -> Environment:
    async with store.managed.changing("environment", environment_id) as row:
        sandbox_for((new := change.applied_to(row.body)).config, client.settings)
        row.rewrite(new.model_dump())
    return Environment.of(row)


@router.post("/{environment_id}/archive")
async def archive_environment(environment_id: str, store: Stored) -> Environment:
    return Environment.of(await store.managed.archive("environment", environment_id))


@router.delete("/{environment_id}")
async def delete_environment(environment_id: str, store: Stored) -> DeletedEnvironment:
    await store.managed.remove("environment", environment_id)
    return DeletedEnvironment(id=environment_id, environment_id=environment_id)
