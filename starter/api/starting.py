"""Starting runs."""

import hashlib
import json
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException
from pydantic import Field

from ...activities.lineage import find_cut
from ...ontology.errors import Conflict
from ...ontology.runs import Overrides, RunRequest, SourceAgent
from ...ontology.saved import Sent, Token
from ...store.idempotency import IdempotencyRecord
from ..client import Longshift
from ..handle import RunHandle
from ..launch import Launch, plan_request, request_of
from .context import Client, SeenRun, Who, require_project, seen_run
from .runs import RunOut, shown

router = APIRouter(prefix="/api", tags=["Runs"])


class NewRun(RunRequest):
    source_agent: SourceAgent = "api"


class _Descent(Sent):
    overrides: Overrides = Field(default_factory=Overrides)
    source_agent: SourceAgent = "api"


class Fork(_Descent):
    after_step: Annotated[int, Field(ge=1)]
    message: str | None = None
    project: str | None = None


class FollowUp(_Descent):
    message: str
    template: str | dict[str, Any] | None = None
    with_conversation: bool = False


class _Starter:
    def __init__(self, client: Longshift, who: Token, key: str | None) -> None:
        self._client, self._who, self._key = client, who, key

    async def start(self, request: RunRequest) -> RunHandle:
        client = self._client.for_guest(self._who.name, request.source_agent)
        if self._key is None:
            return await client.launch(await plan_for(client, self._who, request))
        store, launch = await client.store(), None
        digest = hashlib.sha256(json.dumps(request.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()
        if not (record := await store.idempotency.find(self._who.name, self._key)):
            launch = await plan_for(client, self._who, request)  # Bad input does not use a key up.
            claim = IdempotencyRecord(caller=self._who.name, key=self._key, request_digest=digest, run_id=launch.id)
            record = await store.idempotency.claim(claim)
        if record.request_digest != digest:
            raise Conflict("This Idempotency-Key was used with another request.")
        row, _ = await store.runs.row(record.run_id) or (None, None)
        if record.is_started and not row:
            raise Conflict(f"This Idempotency-Key started run {record.run_id}, which has been deleted.")
        if not (record.is_started or (row and (row.execution or row.finished_at))):
            # The first request may be under way, or may have died halfway.
            await client.launch(replace(launch or await plan_for(client, self._who, request), id=record.run_id))
        await store.idempotency.mark_started(record)
        return await seen_run(record.run_id, client, store, self._who)


async def plan_for(client: Longshift, who: Token, request: RunRequest) -> Launch:
    """Refuses what is out of the token's scope."""
    store = await client.store()
    if request.goes_on_from:
        await seen_run(request.goes_on_from, client, store, who)
    if not request.follow_up:
        require_project(who, request.project)
    if who.projects is not None and request.workspace:
        raise HTTPException(403, "A token that is scoped to projects cannot choose a workspace.")
    if request.fork:
        await find_cut(store, request.fork)
    if request.follow_up:
        request = request.model_copy(update={"project": await store.runs.project_of(request.follow_up)})
    return await plan_request(client, request)


async def _starter(
    client: Client,
    who: Who,
    idempotency_key: Annotated[
        str | None, Header(pattern=r"^[ -~]{1,255}$", description="A repeat with this key gets the same run")
    ] = None,
) -> _Starter:
    return _Starter(client, who, idempotency_key)


Starter = Annotated[_Starter, Depends(_starter)]


async def _admitted(starter: _Starter, request: RunRequest, client: Longshift) -> RunOut:
    return shown(client, await (await starter.start(request)).admitted())


@router.post("/projects/run-from-template", operation_id="run_from_template")
@router.post("/orchestrator/run")
async def start_run(request: NewRun, starter: Starter, client: Client) -> RunOut:
    """Takes the input of the `BuildRun` workflow, and answers once a worker has admitted the run."""
    return await _admitted(starter, request, client)


@router.post("/runs/{run_id}/fork")
async def fork_run(run: SeenRun, fork: Fork, starter: Starter, client: Client) -> RunOut:
    fields = dict(fork, fork={"run": run.id, "afterStep": fork.after_step})
    del fields["after_step"]
    return await _admitted(starter, request_of(fields), client)


@router.post("/runs/{run_id}/follow-up")
async def follow_run_up(run: SeenRun, follow_up: FollowUp, starter: Starter, client: Client) -> RunOut:
    return await _admitted(starter, request_of(dict(follow_up, follow_up=run.id)), client)
