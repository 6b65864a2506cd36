"""The vaults and memory stores of a session. They are kept under its id, so that no template can claim any."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from ...composition.managed.resources import AttachedStore, StoreWish, mount_path
from ...composition.managed.wire import Wire
from ...ontology.access import Role
from ...ontology.errors import BadInput
from ...store.database import Store
from ...store.managed import Missing, Resource

_KIND = "attachments"


class Attachments(Wire):
    vault_ids: list[str]
    stores: list[AttachedStore]

    def roles(self) -> list[Role]:
        return [Role(name="session", agents=["*"], vaults=self.vault_ids)] if self.vault_ids else []


def purpose_of(credential: Resource) -> str:
    """Two credentials with one purpose could not both be used."""
    auth = credential.body["auth"]
    return auth.get("secret_name") or auth["mcp_server_url"].rstrip("/")


async def attachable(store: Store, vault_ids: Sequence[str], wishes: Sequence[StoreWish]) -> Attachments:
    vaults, stores = dict[str, str](), dict[str, AttachedStore]()
    for vault in vault_ids:
        await store.managed.live("vault", vault)
        for purpose in map(purpose_of, await store.managed.listed("vault_credential", parent=vault)):
            if (other := vaults.setdefault(purpose, vault)) != vault:
                raise BadInput(f"vault_ids: {other} and {vault} both have a credential for {purpose}.")
    for wish in wishes:
        found = (await store.managed.live("memory_store", wish.memory_store_id)).body
        if (path := mount_path(found["name"], wish.memory_store_id)) in stores:
            raise BadInput(f"resources: two memory stores would be at {path}. Rename one.")
        stores[path] = AttachedStore(
            **dict(wish), name=found["name"], description=found["description"], mount_path=path
        )
    return Attachments(vault_ids=list(vault_ids), stores=list(stores.values()))


async def attach(
    store: Store, session_id: str, vault_ids: Sequence[str], wishes: Sequence[StoreWish]
) -> list[AttachedStore]:
    attachments = await attachable(store, vault_ids, wishes)
    if vault_ids or wishes:
        with suppress(IntegrityError):  # An earlier try got this far.
            await store.managed.add(_KIND, attachments.model_dump(), id=f"{_KIND}_{session_id}")
    return attachments.stores


async def detach(store: Store, session_id: str) -> None:
    with suppress(Missing):
        await store.managed.remove(_KIND, f"{_KIND}_{session_id}")


async def attached_to(store: Store, run_id: str) -> Attachments:
    """A run that is no session has none, and costs no query."""
    with suppress(Missing):
        if run_id.startswith("sesn_"):
            return Attachments.model_validate((await store.managed.get(_KIND, f"{_KIND}_{run_id}")).body)
    return Attachments(vault_ids=[], stores=[])
