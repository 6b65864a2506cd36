"""The Python client. The command line is built on it."""

import asyncio
import getpass
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..activities.models.slots import own_slot
from ..ontology.content import title_of
from ..ontology.errors import BadInput, LongshiftError
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ..ontology.operators import YES_OR_NO, Finishing, Question, finishing_workflow_id, meaning
from ..ontology.recordings import Recording
from ..ontology.runs import Outcome, Overrides
from ..ontology.views import Run
from ..settings import Settings
from ..store.database import Store, open_store
from ..store.tables import BuildRun
from .handle import ACKNOWLEDGE_SECONDS, RunHandle, polled
from .stack.programs import Report
from .stack.stack import Stack

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowHandle

    from .launch import Launch, Template
    from .sandboxes import Sandboxes

_LONGEST_ANSWER = 100_000


class Longshift:
    """Starts the parts of the local stack that each call needs, when it first needs them."""

    def __init__(self, settings: Settings, report: Report, source_agent: str, resources: AsyncExitStack) -> None:
        self.settings = settings
        self.stack = Stack(settings, report)
        self._source_agent = source_agent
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
        return await self._launch(plan_launch(self.settings, template, fields, workspace, recording))

    async def descend(self, run_id: str, **fields: Any) -> RunHandle:
        """Start a fork or a follow-up of a run. `RunHandle` has a method for each."""
        from .launch import plan_descendant

        row, project = await (await self.store()).runs.row(run_id) or (None, None)
        if not (row and row.template and project):
            raise BadInput(f"Run {run_id} never started, so nothing can go on from it.")
        return await self._launch(plan_descendant(self.settings, row.template, fields | {"host": project.host}))

    async def _launch(self, launch: "Launch") -> RunHandle:
        request, title = launch.request, title_of(launch.request.message or "")
        await self.stack.up(local_models=launch.local_models)
        store, temporal = await asyncio.gather(self.store(), self.temporal())
        if request.project and (known := await store.runs.project_named(request.project)):
            known.refuse_other_folder(request.workspace)
            if request.fork:
                raise BadInput(f"A fork needs a new project, and {known.name!r} exists.")
            if request.finish and (had := await store.finishing.get(known.name)) and had.status != "Failed":
                raise BadInput(f"Project {known.name!r} has had its one finishing pass, which is {had.status}.")
        await store.runs.add(
            BuildRun(
                id=launch.id,
                title=title,
                source_agent=self._source_agent,
                sealed_slot=launch.slot and store.sealer.seal(launch.slot),
                sandbox_choice=self.settings.sandbox,
                recording=launch.recording and launch.recording.model_dump(mode="json"),
            )
        )
        await temporal.start_workflow(
            "BuildRun",
            request.model_dump(mode="json", exclude_defaults=True) | {"sourceAgent": self._source_agent},
            id=launch.id,
            task_queue=TASK_QUEUE,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            static_summary=title[:60] or None,
        )
        return RunHandle(self, launch.id)

    async def run(self, run_id: str) -> RunHandle:
        """An existing run, by its id or the start of it."""
        return RunHandle(self, await (await self.store()).runs.full_id(run_id))

    async def runs(self, limit: int | None = 20, project: str | None = None) -> list[Run]:
        return await (await self.store()).runs.newest(limit, project)

    async def questions(self) -> list[Question]:
        """All that waits for a person, oldest first."""
        return await (await self.store()).runs.questions()

    async def answer(self, question_id: str, text: str) -> Question:
        """Giving the same answer again changes nothing, and a different one raises BadInput."""
        runs = (await self.store()).runs
        if not (question := await runs.question(question_id)):
            raise BadInput(f"No question {question_id!r}. `longshift questions` lists them.")
        if not (meant := meaning(question.kind, text)) or len(text) > _LONGEST_ANSWER:
            takes = "approve or deny" if question.kind in YES_OR_NO else f"1 to {_LONGEST_ANSWER:,} characters"
            raise BadInput(f"Question {question_id} takes {takes}.")

        async def closed() -> Question | None:
            return found if (found := await runs.question(question_id)) and found.closed_at else None

        if not question.closed_at:
            payload = {"id": question_id, "text": text, "by": getpass.getuser()}
            await self.tell(question.workflow_id, lambda workflow: workflow.signal("answer", payload))
            question = await polled(closed, ACKNOWLEDGE_SECONDS) or question
        if question.closed_at and question.answer != meant:
            was = f"was already answered: {question.answer[:200]}" if question.answer else "ended with its run."
            raise BadInput(f"Question {question_id} {was}")
        return question

    async def finish(self, project: str, *, again: bool = False) -> Finishing:
        """Open a project's finishing pass, unless it has one, and say how that stands. `again` reopens a failed one."""
        from temporalio.exceptions import WorkflowAlreadyStartedError

        store, slot = await self.store(), own_slot(self.settings)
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
        raise BadInput(f"Project {project!r} has no finishing pass.")

    async def sandboxes(self) -> "Sandboxes":
        from .sandboxes import Sandboxes

        return Sandboxes(await self.store(), self.settings)

    async def delete_project(self, name: str) -> None:
        from .housekeeping import delete_project

        await delete_project(await self.store(), await self.temporal(worker=False), self.settings, name)

    async def tell(self, workflow_id: str, send: Callable[["WorkflowHandle[Any, Any]"], Awaitable[None]]) -> None:
        from temporalio.service import RPCError, RPCStatusCode

        try:
            await send((await self.temporal()).get_workflow_handle(workflow_id))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise BadInput(f"{workflow_id} has already finished.") from None
            raise LongshiftError(f"Temporal did not take that: {error.message}") from None
