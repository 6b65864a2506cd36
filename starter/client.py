"""The Python client. The command line is built on it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..ontology import events as ev
from ..ontology.content import title_of
from ..ontology.errors import BadInput, LongshiftError
from ..ontology.messages import TASK_QUEUE, WORKFLOW_TASK_TIMEOUT
from ..ontology.runs import Outcome, Overrides, Restoration, RunStatus
from ..ontology.views import Run
from ..settings import Settings
from ..store.database import OUTAGES, Store, open_store
from ..store.tables import BuildRun
from .launch import Template, own_slot, plan_launch
from .stack.programs import Report
from .stack.stack import Stack

if TYPE_CHECKING:
    from temporalio.client import Client, WorkflowHandle

_POLL_SECONDS = 0.05
_ACKNOWLEDGE_SECONDS = 10


class Longshift:
    """Starts the parts of the local stack that each call needs, when it first needs them."""

    def __init__(self, settings: Settings, report: Report, resources: AsyncExitStack) -> None:
        self.settings = settings
        self.stack = Stack(settings, report)
        self._resources = resources
        self._connecting = asyncio.Lock()
        self._store: Store | None = None
        self._temporal: Client | None = None

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, settings: Settings | None = None, report: Report = lambda _: None
    ) -> AsyncIterator["Longshift"]:
        async with AsyncExitStack() as resources:
            yield cls(settings or Settings.load(), report, resources)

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

    async def start(
        self,
        template: Template,
        message: str,
        *,
        workspace: str | Path | None = None,
        project: str | None = None,
        overrides: Overrides | dict[str, Any] | None = None,
        outcome: Outcome | dict[str, Any] | None = None,
        source_agent: str = "python",
    ) -> "RunHandle":
        """Start a run of a shipped template id, a template file or a whole template. Raises BadInput."""
        launch = plan_launch(
            self.settings,
            template,
            message,
            workspace=workspace,
            project=project,
            overrides=overrides or {},
            outcome=outcome,
            source_agent=source_agent,
        )
        await self.stack.up(local_models=launch.local_models)
        store, temporal = await asyncio.gather(self.store(), self.temporal())
        if project and (known := await store.runs.project_named(project)):
            known.refuse_other_folder(launch.request.workspace)
        await store.runs.add(
            BuildRun(
                id=launch.id,
                title=title_of(message),
                source_agent=source_agent,
                sealed_slot=launch.slot and store.sealer.seal(launch.slot),
                sandbox_choice=self.settings.sandbox,
            )
        )
        await temporal.start_workflow(
            "BuildRun",
            launch.request.model_dump(mode="json", exclude_defaults=True),
            id=launch.id,
            task_queue=TASK_QUEUE,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            static_summary=title_of(message)[:60],
        )
        return RunHandle(self, launch.id)

    async def run(self, run_id: str) -> "RunHandle":
        """An existing run, by its id or the start of it."""
        return RunHandle(self, await (await self.store()).runs.full_id(run_id))

    async def runs(self, limit: int | None = 20, project: str | None = None) -> list[Run]:
        return await (await self.store()).runs.newest(limit, project)

    async def delete_project(self, name: str) -> None:
        from .housekeeping import delete_project

        await delete_project(await self.store(), await self.temporal(worker=False), self.settings, name)


class RunHandle:
    def __init__(self, client: Longshift, run_id: str) -> None:
        self._client = client
        self.id = run_id

    @property
    def temporal_url(self) -> str | None:
        ui, namespace = self._client.stack.temporal_ui_url, self._client.stack.temporal_namespace
        return ui and f"{ui}/namespaces/{quote(namespace)}/workflows/{quote(self.id, safe='')}"

    async def get(self) -> Run:
        return await (await self._client.store()).runs.get(self.id)

    async def events(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[ev.Logged]:
        """The log in order. With `follow`, go on until the run ends, through any restart of the database."""
        store = await self._client.store()
        while True:
            with suppress(*(OUTAGES if follow else ())):
                is_last_read = not follow or (await store.runs.status(self.id)).is_final
                async for item in store.log.read(self.id, after=after):
                    after = item.seq
                    yield item
                if is_last_read:
                    return
            await asyncio.sleep(_POLL_SECONDS)

    async def admitted(self) -> Run:
        """The run once a worker has given it a workspace, or as it stands if none does so soon."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ACKNOWLEDGE_SECONDS):
                while not ((run := await self.get()).workspace or run.status.is_final):
                    await asyncio.sleep(_POLL_SECONDS)
        return await self.get()

    async def keep_going(self) -> None:
        """Start whatever part of the stack an open run needs."""
        if not (await (await self._client.store()).runs.status(self.id)).is_final:
            await self._client.stack.up()

    async def wait(self) -> Run:
        """Block until the run ends."""
        return await self._until(lambda status: status.is_final)

    async def pause(self) -> Run:
        """Let the request or command under way finish, and start no other."""
        await self._tell(lambda workflow: workflow.signal("pause"))
        return await self._acknowledged(lambda status: status == RunStatus.PAUSED)

    async def resume(self, *, move_endpoint: bool = False) -> Run:
        """Go on. This process's API key replaces the run's if it is for the same endpoint, or if told to move."""
        store, mine = await self._client.store(), own_slot(self._client.settings)
        sealed = await store.runs.sealed_slot(self.id)
        same_endpoint = mine and mine.api_key and sealed and store.sealer.unseal(sealed).base_url == mine.base_url
        if move_endpoint and not (mine and self._client.settings.default_slot):
            raise BadInput("There is no endpoint to move to. Set OPENAI_BASE_URL.")
        if mine and (same_endpoint or move_endpoint):
            await store.runs.replace_slot(self.id, store.sealer.seal(mine))
        await self._tell(lambda workflow: workflow.signal("resume"))
        return await self._acknowledged(lambda status: status != RunStatus.PAUSED)

    async def cancel(self) -> Run:
        """Stop the run and all its commands. Its files stay."""
        if await (await self._client.store()).runs.status(self.id) != RunStatus.CANCELLED:
            await self._tell(lambda workflow: workflow.cancel())
        return await self._acknowledged(lambda status: status.is_final, seconds=60)

    async def restore(self, *, undo: bool = False, to: str | None = None) -> Restoration:
        """Put the workspace back as it was before the run, before the last such restore, or as any restore found it."""
        from .housekeeping import restore

        return await restore(await self._client.store(), self._client.settings, self.id, undo=undo, to=to)

    async def delete(self) -> None:
        from .housekeeping import delete_run

        client = self._client
        await delete_run(await client.store(), await client.temporal(worker=False), client.settings, self.id)

    async def _tell(self, send: Callable[["WorkflowHandle[Any, Any]"], Awaitable[None]]) -> None:
        from temporalio.service import RPCError, RPCStatusCode

        if (status := await (await self._client.store()).runs.status(self.id)).is_final:
            raise BadInput(f"Run {self.id} has already ended as {status}.")
        try:
            await send((await self._client.temporal()).get_workflow_handle(self.id))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise BadInput(f"Run {self.id} has already ended.") from None
            raise LongshiftError(f"Temporal did not take that: {error.message}") from None

    async def _acknowledged(self, reached: Callable[[RunStatus], bool], seconds: int = _ACKNOWLEDGE_SECONDS) -> Run:
        """Temporal has the signal by now, so if no worker shows it in time, one will later."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._until(lambda status: status.is_final or reached(status))
        return await self.get()

    async def _until(self, reached: Callable[[RunStatus], bool]) -> Run:
        store = await self._client.store()
        while True:
            with suppress(*OUTAGES):
                if reached(await store.runs.status(self.id)):
                    return await self.get()
            await asyncio.sleep(_POLL_SECONDS)
