"""Undoing a run, and deleting what is stored about one."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path

from sqlmodel import select
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError

from ..activities.sandbox.backends import remove_sandbox, remove_snapshot
from ..activities.sandbox.lifecycle import folders_of
from ..activities.sandbox.specs import project_owner, run_owner, snapshot_folder
from ..activities.services import scratch_folder
from ..activities.workspace.access import unregister
from ..activities.workspace.folder import remove_tree
from ..activities.workspace.snapshots import Snapshots, differing_paths
from ..ontology import events as ev
from ..ontology.errors import BadInput, LongshiftError
from ..ontology.files import describe_changes
from ..ontology.messages import thread_workflow_id
from ..ontology.operators import finishing_workflow_id
from ..ontology.runs import Restoration
from ..settings import Settings
from ..store.database import Store
from ..store.log import Position, first, only
from ..store.tables import BuildRun, Project
from .histories import chain


def _refuse_other_host(project: Project | None, settings: Settings) -> None:
    if project:
        project.refuse_other_host(settings.host_id)


async def _refuse_while_finishing(store: Store, project: Project | None) -> None:
    if project and project.name in dict(await store.finishing.unfinished()):
        raise BadInput(f"Its finishing pass is open. Answer it, or `longshift finish {project.name} --cancel`.")


async def _snapshot_meant(store: Store, run_id: str, *, undo: bool, to: str | None) -> str:
    if undo and to:
        raise BadInput("Give --undo or --to, not both.")
    if not (undo or to):
        if began := first(await store.log.at(Position(run_id, None, "workspace")), ev.WorkspaceRecorded):
            return began.snapshot
        raise BadInput(f"Run {run_id} never reached its workspace.")
    for item in await store.log.about(run_id, "workspace.restored"):
        past = only([item.event], ev.WorkspaceRestored)
        if past.replaced_snapshot.startswith(to) if to else past.to_start:
            return past.replaced_snapshot
    raise BadInput(f"No restore of run {run_id} replaced {f'a snapshot {to!r}' if to else 'anything'}.")


async def restore(store: Store, settings: Settings, run_id: str, *, undo: bool, to: str | None) -> Restoration:
    _, project = await store.runs.row(run_id) or (None, None)
    _refuse_other_host(project, settings)
    wanted = await _snapshot_meant(store, run_id, undo=undo, to=to)
    assert project, "A run with a snapshot has a project."
    snapshots = Snapshots(store, settings)
    async with store.runs.deciding_on_workspaces(at_length=True):
        if writer := await store.runs.writer_of(project):
            raise BadInput(f"Run {writer} is using this workspace. Wait for it, or `longshift cancel {writer}`.")
        Path(project.local_path).mkdir(parents=True, exist_ok=True)
        async with snapshots.taken(project) as (replaced, now):
            if not differing_paths(then := await snapshots.manifest(wanted), now):
                return Restoration(changes=[], replaced=replaced)
            await store.log.append(
                Position(run_id, None, f"restore-{secrets.token_hex(8)}"),
                ev.WorkspaceRecorded(snapshot=replaced),
                ev.WorkspaceRestored(snapshot=wanted, replaced_snapshot=replaced, to_start=not (undo or to)),
                after_end=True,
            )
            try:
                await snapshots.put_back(project, then, now)
            except OSError as error:
                raise LongshiftError(f"The restore stopped partway: {error}. Fix that and run it again.") from None
    return Restoration(changes=describe_changes(now, then), replaced=replaced)


async def delete_run(store: Store, temporal: Client, settings: Settings, run_id: str) -> None:
    """A project that was made for this run alone goes with it."""
    _, project = await store.runs.row(run_id) or (None, None)
    if project and project.managed and project.name == run_id and len(await store.runs.newest(2, project.name)) == 1:
        await delete_project(store, temporal, settings, project.name)
        return
    await forget_run(store, temporal, settings, run_id)
    await Snapshots(store, settings).sweep()


async def delete_project(store: Store, temporal: Client, settings: Settings, name: str) -> None:
    await forget_project(store, temporal, settings, name)
    await Snapshots(store, settings).sweep()


async def forget_run(store: Store, temporal: Client, settings: Settings, run_id: str) -> None:
    """Leaves its project, and its blobs until the next sweep."""
    _, project = await store.runs.row(run_id) or (None, None)
    _refuse_other_host(project, settings)
    await _refuse_while_finishing(store, project)
    await _delete_runs(store, temporal, settings, [run_id])


async def forget_project(store: Store, temporal: Client, settings: Settings, name: str) -> None:
    """Leaves its blobs until the next sweep."""
    if not (project := name.isprintable() and await store.runs.project_named(name)):
        raise BadInput(f"No project {name!r}. `longshift runs` shows each run's project.")
    _refuse_other_host(project, settings)
    await _refuse_while_finishing(store, project)
    await _delete_histories(temporal, finishing_workflow_id(name))
    async with store.runs.deciding_on_workspaces(at_length=True) as session:
        if writer := await store.runs.writer_of(project):
            raise BadInput(f"Run {writer} is using this workspace. Wait for it, or `longshift cancel {writer}`.")
        runs = await session.exec(select(BuildRun.id).where(BuildRun.project_id == project.id))
        await _delete_runs(store, temporal, settings, list(runs))
        for folder in folders_of(settings, project_owner(project.id)):
            await remove_sandbox(folder)
        for snapshot in await store.container_snapshots.listed(Project.id == project.id):
            await remove_snapshot(snapshot_folder(settings.home, snapshot.id))
        await session.delete(await session.get_one(Project, project.id))
        if project.managed:
            await asyncio.to_thread(remove_tree, Path(project.local_path))
        unregister(settings, Path(project.local_path))


async def _delete_runs(store: Store, temporal: Client, settings: Settings, run_ids: list[str]) -> None:
    for run_id in run_ids:
        run = await store.runs.get(run_id)
        if not run.status.is_final:
            raise BadInput(f"Run {run_id} is {run.status}. End it first with `longshift cancel {run_id}`.")
        for workflow_id in (run_id, *(thread_workflow_id(run_id, step.thread_id) for step in run.steps)):
            await _delete_histories(temporal, workflow_id)
        row, _ = await store.runs.row(run_id) or (None, None)
        if row and row.execution:
            kept_outputs = settings.folder("sandboxes").glob(f"project-*/outputs/{run_owner(row.execution)}")
            for folder in (scratch_folder(settings, row.execution), *kept_outputs):
                if not folder.is_symlink():
                    await asyncio.to_thread(remove_tree, folder)
        await store.runs.delete(run_id)


async def _delete_histories(temporal: Client, workflow_id: str) -> None:
    """Temporal holds the request and the result too."""
    for run_id in [history.run_id async for history in chain(temporal, workflow_id)]:
        execution = WorkflowExecution(workflow_id=workflow_id, run_id=run_id)
        with suppress(RPCError):  # Retention may have removed it meanwhile.
            await temporal.workflow_service.delete_workflow_execution(
                DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
            )
