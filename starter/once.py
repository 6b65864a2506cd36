"""Starting a run under a key, so that a repeated request gets the same run."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..ontology.errors import Conflict
from ..store.idempotency import IdempotencyRecord
from .client import Longshift

if TYPE_CHECKING:
    from .launch import Launch


def digest_of(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()


async def launch_once(
    client: Longshift, caller: str, key: str, digest: str, plan: Callable[[], Awaitable["Launch"]], key_name: str
) -> tuple[str, bool]:
    """The run's id, and whether an earlier request had the key. `key_name` is the caller's word for it."""
    store, launch = await client.store(), None
    if not (record := await store.idempotency.find(caller, key)):
        launch = await plan()  # Bad input does not use a key up.
        claim = IdempotencyRecord(caller=caller, key=key, request_digest=digest, run_id=launch.id)
        record = await store.idempotency.claim(claim)
    if record.request_digest != digest:
        raise Conflict(f"This {key_name} was used with another request.")
    row, _ = await store.runs.row(record.run_id) or (None, None)
    if record.is_started and not row:
        raise Conflict(f"This {key_name} started run {record.run_id}, which has been deleted.")
    if not (record.is_started or (row and (row.execution or row.finished_at))):
        # The first request may be under way, or may have died halfway.
        await client.launch(replace(launch or await plan(), id=record.run_id))
    await store.idempotency.mark_started(record)
    return record.run_id, not (launch and launch.id == record.run_id)
