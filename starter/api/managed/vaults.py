"""Vaults. Each is one of Longshift's own, named by its id."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from sqlmodel import col, delete, update

from ....composition.managed.wire import Metadata, MetadataPatch, Name, Stamped, Wire, checked, patched
from ....store.managed import Resource, row_in
from ....store.tables import CredentialRow, now
from ..context import Stored
from .paging import Listing, Page

router = APIRouter(prefix="/vaults", tags=["Managed Agents: vaults"])


class NewVault(Wire):
    display_name: Name
    metadata: Metadata = Field(default_factory=dict)


class Vault(NewVault, Stamped):
    type: Literal["vault"] = "vault"


class VaultChange(Wire):
    display_name: Name | None = None
    metadata: MetadataPatch = None


class DeletedVault(Wire):
    type: Literal["vault_deleted"] = "vault_deleted"
    id: str
    vault_id: str


@router.post("")
async def create_vault(new: NewVault, store: Stored) -> Vault:
    return Vault.of(await store.managed.add("vault", new.model_dump()))


@router.get("")
async def list_vaults(store: Stored, listing: Listing) -> Page[Vault]:
    return await listing.of(store, "vault", Vault.of)


@router.get("/{vault_id}")
async def get_vault(vault_id: str, store: Stored) -> Vault:
    return Vault.of(await store.managed.get("vault", vault_id))


@router.post("/{vault_id}")
async def update_vault(vault_id: str, change: VaultChange, store: Stored) -> Vault:
    async with store.managed.changing("vault", vault_id) as row:
        metadata = patched(row.body["metadata"], change.metadata)
        row.rewrite(checked(NewVault, row.body | change.model_dump(exclude_none=True) | {"metadata": metadata}).given())
    return Vault.of(row)


@router.post("/{vault_id}/archive")
async def archive_vault(vault_id: str, store: Stored) -> Vault:
    """Its credentials are archived with it, and their secrets destroyed."""
    async with store.managed.transaction() as session:
        if not (row := await row_in(session, "vault", vault_id, lock=True)).archived_at:
            row.archived_at = row.updated_at = now()
            credentials = update(Resource).where(
                col(Resource.parent_id) == vault_id, col(Resource.archived_at).is_(None)
            )
            await session.exec(credentials.values(archived_at=row.archived_at, updated_at=row.archived_at))
            await session.exec(delete(CredentialRow).filter_by(vault=vault_id))
    return Vault.of(row)


@router.delete("/{vault_id}")
async def delete_vault(vault_id: str, store: Stored) -> DeletedVault:
    async with store.managed.transaction() as session:
        await session.delete(await row_in(session, "vault", vault_id, lock=True))
        await session.exec(delete(CredentialRow).filter_by(vault=vault_id))
    return DeletedVault(id=vault_id, vault_id=vault_id)
