"""The SDK retries by itself, with no key: only a header tells a retry from a new request with the same body."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Header

from .....ontology.errors import Conflict
from .....store.database import Store
from .....store.managed import Missing, Period, Resource

RetryCount = Annotated[int, Header(alias="x-stainless-retry-count", include_in_schema=False)]

_KIND = "request"
_RETRIED_WITHIN = timedelta(minutes=15)  # The SDK waits ten for an answer.


async def note(store: Store, session_id: str, digest: str) -> str:
    await store.managed.remove_older(_KIND, datetime.now(UTC) - _RETRIED_WITHIN)
    return (await store.managed.add(_KIND, {"digest": digest}, parent=session_id)).id


async def twin(store: Store, digest: str, session_id: str | None = None) -> Resource | None:
    """The latest request with this body. It is archived once it has been answered."""
    recent = Period(gt=datetime.now(UTC) - _RETRIED_WITHIN)
    alike = await store.managed.listed(
        _KIND, parent=session_id, having={"digest": digest}, created=recent, archived=True, limit=1
    )
    return next(iter(alike), None)


async def answered(store: Store, request_id: str) -> None:
    with suppress(Missing):  # With its session.
        await store.managed.archive(_KIND, request_id)


async def refused(store: Store, request_id: str) -> None:
    with suppress(Missing):
        await store.managed.remove(_KIND, request_id)


def maybe_done(earlier: Resource) -> Conflict:
    """Its answer was lost, or it was another request and this one's first try never came. Only the caller can tell."""
    return Conflict(
        f"This is a retry, and session {earlier.parent_id} took the same request at {earlier.created_at:%H:%M:%S} UTC. "
        "Nothing was added. If you meant to make it twice, make it again. An Idempotency-Key header avoids the doubt."
    )
