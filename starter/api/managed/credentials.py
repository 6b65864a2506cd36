"""A vault's credentials. Their secrets are sealed in Longshift's own table, and are in no answer."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import AfterValidator, AwareDatetime, Field
from sqlmodel import col, delete, select
from sqlmodel.ext.asyncio.session import AsyncSession

from ....activities.managed.attachments import purpose_of
from ....composition.managed.wire import (
    Metadata,
    MetadataPatch,
    Name,
    Stamped,
    Unsupported,
    Wire,
    checked,
    merged,
    patched,
    variant,
)
from ....ontology.access import CredentialEntry
from ....ontology.credentials import ANY_HEADER, SECRET
from ....ontology.errors import BadInput, Conflict
from ....store.database import Store
from ....store.managed import Resource, row_in
from ....store.tables import CredentialRow, now
from ..context import Stored
from .paging import Listing, Page

router = APIRouter(prefix="/vaults/{vault_id}/credentials", tags=["Managed Agents: vaults"])

_KIND, _MOST_IN_A_VAULT = "vault_credential", 100
_SECRET_FIELDS = {"static_bearer": "token", "mcp_oauth": "access_token", "environment_variable": "secret_value"}
_Secret = Annotated[str | None, Field(default=None, exclude=True, repr=False)]


class _ForMcp(Wire):
    mcp_server_url: Annotated[str, Field(pattern=r"^https?://\S+$", max_length=2048)]

    def entry(self) -> dict[str, Any]:
        return {"hosts": [], "mcp_url": self.mcp_server_url, "header": "Authorization", "template": f"Bearer {SECRET}"}


class StaticBearer(_ForMcp):
    type: Literal["static_bearer"]
    token: _Secret


class McpOAuth(_ForMcp):
    type: Literal["mcp_oauth"]
    access_token: _Secret
    expires_at: AwareDatetime | None = None
    refresh: Unsupported = None


class SecretNetworking(Wire):
    type: Literal["limited"]
    allowed_hosts: Annotated[list[str], Field(min_length=1, max_length=16)]


class InjectionLocation(Wire):
    header: bool = True
    body: bool = False


def _headers_only(location: InjectionLocation) -> InjectionLocation:
    if location != InjectionLocation():
        raise ValueError('is not supported by Longshift, which puts secrets in headers only. Send {"header": true}.')
    return location


class EnvironmentVariable(Wire):
    type: Literal["environment_variable"]
    secret_name: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]
    secret_value: _Secret
    networking: Annotated[SecretNetworking, variant("limited")]
    injection_location: Annotated[InjectionLocation, AfterValidator(_headers_only)] = InjectionLocation()

    def entry(self) -> dict[str, Any]:
        hosts = self.networking.allowed_hosts
        return {"hosts": hosts, "variable": self.secret_name, "header": ANY_HEADER, "template": SECRET}


class NewCredential(Wire):
    auth: Annotated[StaticBearer | McpOAuth | EnvironmentVariable, Field(discriminator="type")]
    display_name: Name | None = None
    metadata: Metadata = Field(default_factory=dict)


class VaultCredential(NewCredential, Stamped):
    type: Literal["vault_credential"] = "vault_credential"
    vault_id: str


class CredentialChange(Wire):
    auth: dict[str, Any] = Field(default_factory=dict)
    display_name: Name | None = None
    metadata: MetadataPatch = None

    def applied_to(self, old: dict[str, Any]) -> NewCredential:
        for name in ("type", "mcp_server_url", "secret_name"):
            if name in self.auth and self.auth[name] != old["auth"].get(name):
                raise BadInput(f"auth.{name}: cannot be changed. Create another credential.")
        return checked(NewCredential, merged(old, self.given()) | {"metadata": patched(old["metadata"], self.metadata)})


class DeletedCredential(Wire):
    type: Literal["vault_credential_deleted"] = "vault_credential_deleted"
    id: str
    vault_credential_id: str


def _shown(row: Resource) -> VaultCredential:
    return VaultCredential.of(row, vault_id=row.parent_id)


async def _seal(store: Store, session: AsyncSession, row: Resource, wish: NewCredential) -> None:
    """With no new secret, the old one stays."""
    auth, key = wish.auth, {"vault": row.parent_id, "name": row.id}
    if (secret := getattr(auth, field := _SECRET_FIELDS[auth.type])) is None:
        if not (old := await session.get(CredentialRow, key)):
            raise BadInput(f"auth.{field}: Field required")
        secret = store.sealer.decrypt(old.sealed_secret)
    elif isinstance(auth, McpOAuth) and auth.expires_at and auth.expires_at <= datetime.now(UTC):
        raise BadInput("auth.expires_at: has passed. Send the new token's expiry with it.")
    await session.merge(store.access.sealed(CredentialEntry.model_validate(key | auth.entry()), secret))


@router.post("")
async def create_credential(vault_id: str, new: NewCredential, store: Stored) -> VaultCredential:
    row = Resource.new(_KIND, new.model_dump(mode="json"), vault_id)
    async with store.managed.transaction() as session:
        (await row_in(session, "vault", vault_id, lock=True)).require_live()
        live = select(Resource).where(Resource.parent_id == vault_id, col(Resource.archived_at).is_(None))
        purposes = list(map(purpose_of, await session.exec(live)))
        if purpose_of(row) in purposes:
            raise Conflict(f"The vault has a credential for {purpose_of(row)}. Update or archive that.")
        if len(purposes) >= _MOST_IN_A_VAULT:
            raise Conflict(f"A vault holds at most {_MOST_IN_A_VAULT} credentials.")
        await _seal(store, session, row, new)
        session.add(row)
    return _shown(row)


@router.get("")
async def list_credentials(vault_id: str, store: Stored, listing: Listing) -> Page[VaultCredential]:
    return await listing.of(store, _KIND, _shown, parent=(await store.managed.get("vault", vault_id)).id)


@router.get("/{credential_id}")
async def get_credential(vault_id: str, credential_id: str, store: Stored) -> VaultCredential:
    return _shown(await store.managed.get(_KIND, credential_id, vault_id))


@router.post("/{credential_id}")
async def update_credential(
    vault_id: str, credential_id: str, change: CredentialChange, store: Stored
) -> VaultCredential:
    """Open sessions use a new secret from their next call."""
    async with store.managed.transaction() as session:
        row = (await row_in(session, _KIND, credential_id, vault_id, lock=True)).require_live()
        row.rewrite((new := change.applied_to(row.body)).model_dump(mode="json"))
        await _seal(store, session, row, new)
        row.updated_at = now()
    return _shown(row)


async def _emptied(session: AsyncSession, vault_id: str, credential_id: str) -> Resource:
    row = await row_in(session, _KIND, credential_id, vault_id, lock=True)
    await session.exec(delete(CredentialRow).filter_by(vault=vault_id, name=credential_id))
    return row


@router.post("/{credential_id}/archive")
async def archive_credential(vault_id: str, credential_id: str, store: Stored) -> VaultCredential:
    """Its secret is destroyed."""
    async with store.managed.transaction() as session:
        if not (row := await _emptied(session, vault_id, credential_id)).archived_at:
            row.archived_at = row.updated_at = now()
    return _shown(row)


@router.delete("/{credential_id}")
async def delete_credential(vault_id: str, credential_id: str, store: Stored) -> DeletedCredential:
    async with store.managed.transaction() as session:
        await session.delete(await _emptied(session, vault_id, credential_id))
    return DeletedCredential(id=credential_id, vault_credential_id=credential_id)
