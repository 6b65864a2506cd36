"""The Python client. The command line is built on it."""

import asyncio
import copy
import getpass
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..activities.models.slots import own_slot
from ..activities.programs import Report
from ..ontology.content import title_of
from ..ontology.errors import BadInput, Conflict, LongshiftError, NotFound
from ..ontology.imports import ImportReport
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ..ontology.operators import YES_OR_NO, Finishing, Question, finishing_workflow_id, meaning
from ..ontology.recordings import Recording
from ..ontology.runs import Outcome, Overrides, RunRequest
from ..ontology.views import Run
from ..settings import Settings, Slot
from ..store.database import Store, open_store
from ..store.tables import BuildRun, Project
from .handle import ACKNOWLEDGE_SECONDS, RunHandle, polled
from .stack.stack import Stack

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowHandle

    from .housekeeping import Remains
    from .launch import Launch, Template
    from .projects import Projects
    from .sandboxes import Sandboxes

_LONGEST_ANSWER = 100_000


class Longshift:
    """Starts the parts of the local stack that each call needs, when it first needs them."""

    def __init__(self, settings: Settings, report: Report, source_agent: str, resources: AsyncExitStack) -> None:
        self.settings = settings
        self.stack = Stack(settings, report)
        self._source_agent = source_agent
        self._guest: str | None = None
        self._resources = resources
        self._connecting = asyncio.Lock()
        self._store: Store | None = None
        self._temporal: Client | None = None

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, settings: Settings | None = None, report: Report = lambda _: None, source_agent: str = "python"
    ) -> AsyncIterator["Longshift"]:
        async with AsyncExitStack() as resources:
            yield cls(settings or Settings.load(), report, source_agent, resources)

    def for_guest(self, name: str, source_agent: str) -> "Longshift":
        """The same connections, acting for a caller of the API. Its runs use the worker's model and sandbox."""
        assert self._store and self._temporal, "Connect first, or each copy would."
        client = copy.copy(self)
        client._guest, client._source_agent = name, source_agent
        return client

    async def ping(self, patience: timedelta) -> None:
        """Raises unless both servers answer. Starts neither."""
        assert self._store and self._temporal, "Connect first."
        await self._store.runs.newest(0)
        await self._temporal.service_client.check_health(timeout=patience)

    def own_slot(self) -> Slot | None:
        return None if self._guest else own_slot(self.settings)

    def own_sandbox(self) -> str | None:
        return None if self._guest else self.settings.sandbox

    async def store(self) -> Store:
        async with self._connecting:
            if self._store is None:
                await self.stack.database_up()
                opening = open_store(self.settings, self.stack.database_url)
                self._store = await self._resources.enter_async_context(opening)
        return self._store

    async def temporal(self, *, worker: bool = True) -> "Client":
        from .connection import connect_temporal

        await self.stack.up(worker=worker)
        self._temporal = self._temporal or await connect_temporal(self.stack)
        return self._temporal

    def temporal_url(self, quoted_id: str) -> str | None:
        ui = self.stack.temporal_ui_url
        return ui and f"{ui}/namespaces/{quote(self.stack.temporal_namespace)}/workflows/{quoted_id}"

    async def start(
        self,
        template: "Template",
        message: str,
        *,
        workspace: str | Path | None = None,
        project: str | None = None,
        overrides: Overrides | dict[str, Any] | None = None,
        outcome: Outcome | dict[str, Any] | None = None,
        finish: bool = False,
        recording: Recording | None = None,
    ) -> RunHandle:
        """Start a run of a shipped template id, a template file or a whole template. Raises BadInput."""
        from .launch import plan_launch  # Slow to import, and only reading runs must be quick.

        fields = {
            "message": message,
            "project": project,
            "overrides": overrides or {},
            "outcome": outcome,
            "finish": finish,
        }
        return await self.launch(await plan_launch(self, template, fields, workspace, recording))

    async def descend(self, **fields: Any) -> RunHandle:
        """Start a fork or a follow-up of a run. `RunHandle` has a method for each."""
        from .launch import plan_request, request_of

        return await self.launch(await plan_request(self, request_of(fields)))

    async def prepare(self, launch: "Launch") -> None:
        """Start what the run needs. A guest may not set off a model's download."""
        for repo in (repo for repo in launch.local_models if self._guest and not self.stack.ollama.has(repo)):
            raise BadInput(f"The model {repo} is not here yet. Fetch it with `longshift up --model local:{repo}`.")
        await self.stack.up(local_models=launch.local_models)

    async def launch(self, launch: "Launch") -> RunHandle:
        """Launching the same again, even at the same moment, starts no second run."""
        from temporalio.common import WorkflowIDReusePolicy
        from temporalio.exceptions import WorkflowAlreadyStartedError

        request, title = launch.request, title_of(launch.request.message or "")
        slot = None if launch.recording else self.own_slot()
        await self.prepare(launch)
        store, temporal = await asyncio.gather(self.store(), self.temporal())
        known = request.project and await store.runs.project_named(request.project)
        if known and not await store.runs.row(launch.id):
            await _refuse_misfit(store, request, known)
        await store.runs.add(
            BuildRun(
                id=launch.id,
                title=title,
                source_agent=self._source_agent,
                sealed_slot=slot and store.sealer.seal(slot),
                sandbox_choice=self.own_sandbox(),
                recording=launch.recording and launch.recording.model_dump(mode="json"),
                options={"project": request.project},
            )
        )
        with suppress(WorkflowAlreadyStartedError):
            await temporal.start_workflow(
                "BuildRun",
                request.model_dump(mode="json", exclude_defaults=True) | {"sourceAgent": self._source_agent},
                id=launch.id,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_queue=TASK_QUEUE,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                static_summary=title[:60] or None,
            )
        return RunHandle(self, launch.id)

    async def import_transcript(self, path: str | Path) -> ImportReport:
        """Store a session of Pi, Claude Code or the Claude Agent SDK as a finished run. Raises BadInput."""
        from .importing.transcripts.loading import import_transcript

        return await import_transcript(self, Path(path).expanduser())

    async def run(self, run_id: str) -> RunHandle:
        """An existing run, by its id or the start of it."""
        return RunHandle(self, await (await self.store()).runs.full_id(run_id))

    async def runs(self, limit: int | None = 20, project: str | None = None) -> list[Run]:
        return await (await self.store()).runs.newest(limit, project)

    async def questions(self) -> list[Question]:
        """All that waits for a person, oldest first."""
        return await (await self.store()).runs.questions()

    async def answer(self, question_id: str, text: str, *, by: str | None = None) -> Question:
        """Giving the same answer again changes nothing, and a different one raises BadInput."""
        runs = (await self.store()).runs
        if not (question := await runs.question(question_id)):
            raise NotFound(f"No question {question_id!r}. `longshift questions` lists them.")
        if not (meant := meaning(question.kind, text)) or len(text) > _LONGEST_ANSWER:
            takes = "approve or deny" if question.kind in YES_OR_NO else f"1 to {_LONGEST_ANSWER:,} characters"
            raise BadInput(f"Question {question_id} takes {takes}.")

        async def closed() -> Question | None:
            return found if (found := await runs.question(question_id)) and found.closed_at else None

        if not question.closed_at:
            payload = {"id": question_id, "text": text, "by": self._guest or by or getpass.getuser()}
            await self.tell(question.workflow_id, lambda workflow: workflow.signal("answer", payload))
            question = await polled(closed, ACKNOWLEDGE_SECONDS) or question
        if question.closed_at and question.answer != meant:
            was = f"was already answered: {question.answer[:200]}" if question.answer else "ended with its run."
            raise Conflict(f"Question {question_id} {was}")
        return question

    async def finish(self, project: str, *, again: bool = False) -> Finishing:
        """Open a project's finishing pass, unless it has one, and say how that stands. `again` reopens a failed one."""
        from temporalio.exceptions import WorkflowAlreadyStartedError

        store, slot = await self.store(), self.own_slot()
        if (gate := await store.finishing.get(project)) and not again:
            return gate
        temporal = await self.temporal()
        await store.finishing.open(project, sealed_slot=slot and store.sealer.seal(slot), sandbox=self.settings.sandbox)
        with suppress(WorkflowAlreadyStartedError):
            await temporal.start_workflow(
                "FinishingPass",
                {"project": project},
                id=finishing_workflow_id(project),
                task_queue=TASK_QUEUE,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
            )
        return await self.finishing(project)

    async def finishing(self, project: str) -> Finishing:
        if gate := await (await self.store()).finishing.get(project):
            return gate
        raise NotFound(f"Project {project!r} has no finishing pass.")

    async def sandboxes(self) -> "Sandboxes":
        from .sandboxes import Sandboxes

        return Sandboxes(await self.store(), self.settings)

    async def projects(self) -> "Projects":
        from .projects import Projects

        return Projects(await self.store(), is_owner=not self._guest)

    async def delete_project(self, name: str) -> "Remains":
        from .housekeeping import delete_project

        return await delete_project(self, name)

    async def tell(self, workflow_id: str, send: Callable[["WorkflowHandle[Any, Any]"], Awaitable[None]]) -> None:
        from temporalio.service import RPCError, RPCStatusCode

        try:
            await send((await self.temporal()).get_workflow_handle(workflow_id))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise Conflict(f"{workflow_id} has already finished.") from None
            raise LongshiftError(f"Temporal did not take that: {error.message}") from None


async def _refuse_misfit(store: Store, request: RunRequest, project: Project) -> None:
    project.refuse_other_folder(request.workspace)
    if request.fork:
        raise Conflict(f"A fork needs a new project, and {project.name!r} exists.")
    if request.finish and (had := await store.finishing.get(project.name)) and had.status != "Failed":
        raise Conflict(f"Project {project.name!r} has had its one finishing pass, which is {had.status}.")
