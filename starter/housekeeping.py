"""Undoing a run, and deleting what is stored about one. Both work from any machine."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from sqlmodel import select
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError

from ..activities.hosts.leftovers import Leftovers, clear_away
from ..activities.workspace.last_known import keep_beyond
from ..activities.workspace.restoring import restore_here, snapshot_meant
from ..activities.workspace.snapshots import Snapshots
from ..ontology.errors import BadInput, Conflict
from ..ontology.memory import ENGINE
from ..ontology.messages import Restore, summary_workflow_id, thread_workflow_id
from ..ontology.operators import finishing_workflow_id
from ..ontology.runs import Restoration
from ..settings import Settings
from ..store.database import Store
from ..store.memory.entries import Filter
from ..store.memory.ledger import Author
from ..store.tables import BuildRun, Project
from .errands import ask_a_worker
from .histories import chain
from .schedules import Scheduler

if TYPE_CHECKING:
    from .client import Longshift


@dataclass(frozen=True)
class Remains:
    """What outlives a project, by name."""

    schedules: list[str]  # Now paused.
    deployments: list[str]


async def _refuse_while_finishing(store: Store, project: Project | None) -> None:
    if project and project.name in dict(await store.finishing.unfinished()):
        raise Conflict(f"Its finishing pass is open. Answer it, or `longshift finish {project.name} --cancel`.")


async def restore(
    store: Store, temporal: Callable[[], Awaitable[Client]], settings: Settings, wish: Restore
) -> Restoration:
    """Temporal is needed only to reach another host."""
    await snapshot_meant(store, wish)
    _, project = await store.runs.row(wish.run) or (None, None)
    if not project or (project.host == settings.host_id and not await store.hosts.move_under_way(project)):
        return await restore_here(store, settings, wish)
    silence = f"Host {project.host}, or every worker, does not answer. Try again once it is back or counts as lost."
    return await ask_a_worker(
        await temporal(), "RestoreWorkspace", wish, Restoration, patience=timedelta(hours=1), silence=silence
    )


async def delete_run(store: Store, temporal: Client, settings: Settings, run_id: str) -> None:
    """A project that was made for this run alone goes with it."""
    _, project = await store.runs.row(run_id) or (None, None)
    is_its_own = project and project.managed and project.name == run_id and len(await store.runs.newest(2, run_id)) == 1
    await forget_run(store, temporal, settings, run_id, with_project=bool(is_its_own))
    await Snapshots(store, settings).sweep()


async def delete_project(client: "Longshift", name: str) -> Remains:
    store = await client.store()
    project = await _project_named(store, name)
    project.refuse_deletion()
    deployments = await store.deployments.of_project(project.id)
    async with Scheduler(client).deleting(project) as schedules:
        if await store.projects.remove_if_never_run(name):
            return Remains(schedules, deployments)
        await _forget_project(store, await client.temporal(worker=False), client.settings, name)
    await Snapshots(store, client.settings).sweep()
    return Remains(schedules, deployments)


async def forget_run(store: Store, temporal: Client, settings: Settings, run_id: str, *, with_project: bool) -> None:
    """Its summary goes too, since that quotes its request and result. Its blobs stay until the next sweep."""
    _, project = await store.runs.row(run_id) or (None, None)
    if project:
        project.refuse_deletion()
    await _refuse_while_finishing(store, project)
    if project and with_project:
        await _forget_project(store, temporal, settings, project.name)
    else:
        if project and (await store.runs.status(run_id)).is_final:
            await keep_beyond(store, Snapshots(store, settings), project, run_id)
        await _delete_runs(store, temporal, settings, [run_id])
    drawn = Filter(kind=None if with_project else "summary", project=project and project.name, run=run_id, shown="all")
    for entry in await store.memory.listed(drawn):
        await store.memory.erase(entry.id, Author(ENGINE))


async def _project_named(store: Store, name: str) -> Project:
    if not (project := name.isprintable() and await store.runs.project_named(name)):
        raise BadInput(f"No project {name!r}. `longshift runs` shows each run's project.")
    return project


async def _forget_project(store: Store, temporal: Client, settings: Settings, name: str) -> None:
    """Leaves its blobs until the next sweep."""
    project = await _project_named(store, name)
    await _refuse_while_finishing(store, project)
    await _delete_histories(temporal, finishing_workflow_id(name))
    async with store.runs.deciding_on_workspaces(at_length=True) as session:
        if writer := await store.runs.writer_of(project):
            raise Conflict(f"Run {writer} is using this workspace. Wait for it, or `longshift cancel {writer}`.")
        runs = await session.exec(select(BuildRun.id).where(BuildRun.project_id == project.id))
        await _delete_runs(store, temporal, settings, list(runs))
        snapshots = tuple(snapshot.id for snapshot in await store.container_snapshots.listed(Project.id == project.id))
        places = [(move.from_host, move.from_path) for move in await store.hosts.moves_of(project)]
        for host, path in [*places, (project.host, project.local_path)]:
            left = Leftovers(project=project.id, snapshots=snapshots, workspace=path, is_managed=project.managed)
            await clear_away(store, settings, host, left)
        await session.delete(await session.get_one(Project, project.id))


async def _delete_runs(store: Store, temporal: Client, settings: Settings, run_ids: list[str]) -> None:
    for run_id in run_ids:
        run = await store.runs.get(run_id)
        if not run.status.is_final:
            raise Conflict(f"Run {run_id} is {run.status}. End it first with `longshift cancel {run_id}`.")
        threads = [thread_workflow_id(run_id, step.thread_id) for step in run.steps]
        for workflow_id in (run_id, summary_workflow_id(run_id), *threads):
            await _delete_histories(temporal, workflow_id)
        row, project = await store.runs.row(run_id) or (None, None)
        if row and row.execution and project:
            await clear_away(store, settings, project.host, Leftovers(executions=(row.execution,)))
        await store.runs.delete(run_id)


async def _delete_histories(temporal: Client, workflow_id: str) -> None:
    """Temporal holds the request and the result too."""
    for run_id in [history.run_id async for history in chain(temporal, workflow_id)]:
        execution = WorkflowExecution(workflow_id=workflow_id, run_id=run_id)
        with suppress(RPCError):  # Retention may have removed it meanwhile.
            await temporal.workflow_service.delete_workflow_execution(
                DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
            )
