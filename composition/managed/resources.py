"""What a session is given besides its agent and its environment: vaults and memory stores."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from .wire import Wire, null_as, variant

MEMORY_ROOT = "/mnt/memory"
READING_TOOLS, WRITING_TOOLS = ("memory_store_read",), ("memory_store_write", "memory_store_delete")


class StoreWish(Wire):
    type: Literal["memory_store"]
    memory_store_id: str
    access: Annotated[Literal["read_write", "read_only"], null_as("read_write")] = "read_write"
    instructions: Annotated[str, Field(max_length=4096)] | None = None


class AttachedStore(StoreWish):
    name: str
    description: str
    mount_path: str

    @property
    def introduction(self) -> str:
        access = self.access.replace("_", "-")
        return f"- {self.mount_path} ({access}): {self.name}. {self.description} {self.instructions or ''}".strip()


Resources = Annotated[list[Annotated[StoreWish, variant("memory_store")]], Field(max_length=20), null_as([])]
VaultIds = Annotated[list[str], Field(max_length=50), null_as([])]


def mount_path(store_name: str, store_id: str) -> str:
    return f"{MEMORY_ROOT}/{re.sub(r'[^a-z0-9]+', '-', store_name.lower()).strip('-') or store_id}"


def with_stores(template: dict[str, Any], stores: Sequence[AttachedStore]) -> dict[str, Any]:
    """Every agent is told of the stores, and gets the tools that reach them."""
    if not stores:
        return template
    tools = [*READING_TOOLS, *WRITING_TOOLS * any(store.access == "read_write" for store in stores)]
    section = "\n".join(
        [
            "These memory stores outlast this session. Look into them before you start. "
            f"Only these tools reach them, not file tools or commands: {', '.join(tools)}.",
            *(store.introduction for store in stores),
        ]
    )
    nodes = [
        node | {"tools": [*node["tools"], *tools], "system_prompt": f"{node['system_prompt']}\n\n{section}"}
        for node in template["team"]["nodes"]
    ]
    return template | {"team": template["team"] | {"nodes": nodes}}
