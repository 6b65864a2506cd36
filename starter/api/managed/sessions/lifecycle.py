"""Making, changing and ending a session."""

import secrets
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request

from .....activities.managed.attachments import detach
from .....activities.managed.sessions import SOURCE, open_session
from .....composition.managed.inputs import derived_id
from .....composition.managed.sessions import Budget, NewSession, Session, SessionBody, Title
from .....composition.managed.wire import MetadataPatch, Unsupported, Wire, checked, patched
from .....ontology import dialogue as d
from .....ontology.errors import BadInput, Conflict
from .....ontology.runs import RunRequest
from .....ontology.views import Run
from .....store.database import Store
from .....store.managed import new_id
from ....client import Longshift
from ....handle import RunHandle, polled
from ....launch import Launch, plan_request
from ...context import Client, Stored, Who
from ..paging import Page, Paging, page_of
from . import retries
from .context import TAGS, SeenSession, SessionRun, run_of
from .sending import deliver, taken_in
from .streaming import DELETED
from .views import session_view

_SECONDS_TO_END = 30

router = APIRouter(prefix="/sessions", tags=TAGS)


class SessionChange(Wire):
    title: Title | None = None
    metadata: MetadataPatch = None
    budget: Budget | None = None
    agent: Unsupported = None
    vault_ids: Unsupported = None


async def _shown(store: Store, session_id: str) -> dict[str, Any]:
    session = Session.of(await store.managed.get("session", session_id))
    return await session_view(store.log, session, await run_of(session, store))


@router.post("")
async def create_session(
    new: NewSession,
    request: Request,
    store: Stored,
    who: Who,
    idempotency_key: Annotated[str | None, Header()] = None,
    retry_count: retries.RetryCount = 0,
) -> dict[str, Any]:
    """With an Idempotency-Key, the same request again gives the same session."""
    client: Longshift = request.app.state.client.for_guest(who.name, SOURCE)
    session_id = derived_id("sesn", idempotency_key, new.model_dump_json()) if idempotency_key else new_id("session")
    digest = derived_id("body", who.name, new.model_dump_json())
    could_work_twice = bool(new.initial_events) and not idempotency_key
    if could_work_twice and retry_count > 0 and (earlier := await retries.twin(store, digest)):
        raise retries.maybe_done(earlier)
    planned: list[Launch] = []

    async def plan(wish: RunRequest) -> None:
        planned.append(replace(await plan_request(client, wish), id=session_id))
        await client.prepare(planned[0])

    await open_session(store, client.settings, new, session_id, check=plan)
    if could_work_twice:
        await retries.note(store, session_id, digest)
    await client.launch(planned[0])
    if new.initial_events:
        await taken_in(store, session_id, "opening")
    return await _shown(store, session_id)


@router.get("/{session_id}")
async def get_session(session: SeenSession, run: SessionRun, store: Stored) -> dict[str, Any]:
    return await session_view(store.log, session, run)


def _require_usable(new: Budget | None, old: Budget | None, run: Run | None) -> None:
    if new and not old:
        raise BadInput("budget: budget_create_only. A session that has no budget cannot be given one.")
    if not run or run.status.is_final:
        raise BadInput("budget: the session has terminated.")
    if new and new.usd <= run.usage.cost_usd:
        raise BadInput(f"budget: budget_not_raised. The session has spent ${run.usage.cost_usd:.4f} already.")


@router.post("/{session_id}")
async def update_session(
    session_id: str, change: SessionChange, run: SessionRun, store: Stored, client: Client
) -> dict[str, Any]:
    async with store.managed.changing("session", session_id) as row:
        old, fields = SessionBody.model_validate(row.body), change.given("agent", "vault_ids")
        new = checked(SessionBody, row.body | fields | {"metadata": patched(old.metadata, change.metadata)})
        if sets_budget := new.budget != old.budget:
            _require_usable(new.budget, old.budget, run)
        body = new.model_dump(mode="json")
        changed = {key: body[key] for key in ("title", "metadata", "budget") if body[key] != row.body[key]}
        row.rewrite(body)
        if changed and run and not run.status.is_final:
            echo = {"id": new_id("sevt"), "type": "session.updated", **changed}
            await _tell(
                client, session_id, d.Amend(sets_budget=sets_budget, usd=new.budget and new.budget.usd, echo=echo)
            )
    return await _shown(store, session_id)


async def _tell(client: Longshift, session_id: str, given: d.Input) -> None:
    await deliver(client, session_id, d.Sending(signal_id=secrets.token_hex(12), inputs=[given]))


async def _end(client: Longshift, run: Run | None, echo: dict[str, Any] | None = None) -> bool:
    """Stop any work, and close the run. False if no worker has done so yet."""
    if not run or run.status.is_final:
        return True
    with suppress(Conflict, BadInput):  # It has just ended.
        await _tell(client, run.id, d.Halt(ends=True, echo=echo))
    log = (await client.store()).log

    async def has_ended() -> bool:
        return not (head := await log.head(run.id)) or head.has_ended

    return bool(await polled(has_ended, _SECONDS_TO_END))


@router.post("/{session_id}/archive")
async def archive_session(session: SeenSession, run: SessionRun, store: Stored, client: Client) -> dict[str, Any]:
    """It terminates. Its events and its files stay."""
    await _end(client, run)
    await store.managed.archive("session", session.id)
    return await _shown(store, session.id)


@router.delete("/{session_id}")
async def delete_session(session: SeenSession, run: SessionRun, store: Stored, client: Client) -> dict[str, str]:
    """With its run, its project and its files."""
    if not await _end(client, run, {"id": new_id("sevt"), "type": DELETED}):
        raise Conflict(f"The session {session.id} is still being stopped. Try again.")
    if run:
        await RunHandle(client, run.id).delete()
    await detach(store, session.id)
    await store.managed.remove("session", session.id)
    return {"id": session.id, "type": "session_deleted"}


@router.get("/{session_id}/resources")
async def list_session_resources(session: SeenSession, paging: Paging) -> Page[dict[str, Any]]:
    return page_of(paging.of(session.resources))
