"""Starting runs."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException
from pydantic import Field

from ...activities.lineage import find_cut
from ...ontology.runs import Overrides, RunRequest, SourceAgent
from ...ontology.saved import Sent, Token
from ..client import Longshift
from ..handle import RunHandle
from ..launch import Launch, plan_request, request_of
from ..once import digest_of, launch_once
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
        digest, plan = digest_of(request.model_dump(mode="json")), partial(plan_for, client, self._who, request)
        run_id, _ = await launch_once(client, self._who.name, self._key, digest, plan, "Idempotency-Key")
        return await seen_run(run_id, client, await client.store(), self._who)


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
