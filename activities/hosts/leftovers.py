"""Removing what deleted runs, projects and deployments have left on a host. Another may have deleted them."""

import asyncio
from pathlib import Path

from ...ontology.base import Frozen
from ...settings import Settings
from ...store.database import Store
from ..publishing.places import data_folder, sandbox_folders
from ..sandbox.backends import remove_sandbox, remove_snapshot
from ..sandbox.lifecycle import folders_of
from ..sandbox.specs import project_owner, run_owner, snapshot_folder
from ..services import scratch_folder
from ..workspace.access import unregister
from ..workspace.folder import remove_tree
from ..workspace.snapshots import Snapshots


class Leftovers(Frozen):
    executions: tuple[str, ...] = ()
    project: int | None = None
    snapshots: tuple[str, ...] = ()
    workspace: str | None = None
    is_managed: bool = False  # A user's own folder is only forgotten.
    deployment: str | None = None


async def clear_away(store: Store, settings: Settings, host: str, left: Leftovers) -> None:
    """At once on this host. Another does it when its worker next looks."""
    if host != settings.host_id:
        await store.hosts.leave_to(host, left.model_dump_json())
        return
    for execution in left.executions:
        kept_outputs = settings.folder("sandboxes").glob(f"project-*/outputs/{run_owner(execution)}")
        for folder in (scratch_folder(settings, execution), *kept_outputs):
            if not folder.is_symlink():
                await asyncio.to_thread(remove_tree, folder)
    for folder in folders_of(settings, project_owner(left.project)) if left.project else ():
        await remove_sandbox(folder)
    for snapshot in left.snapshots:
        await remove_snapshot(snapshot_folder(settings.home, snapshot))
    if left.deployment:
        for folder in sandbox_folders(settings, left.deployment):
            await remove_sandbox(folder)
        await asyncio.to_thread(remove_tree, data_folder(settings, left.deployment))
    # By now, a new project may live in the same place.
    if (path := left.workspace) and set(await store.hosts.projects_on(host, path)) <= {left.project}:
        if left.is_managed and Path(path).parent == settings.folder("workspaces"):
            await asyncio.to_thread(remove_tree, Path(path))
        unregister(settings, Path(path))


async def clear_what_others_deleted(store: Store, settings: Settings) -> None:
    if waiting := await store.hosts.left_to(settings.host_id):
        for left in waiting.values():
            await clear_away(store, settings, settings.host_id, Leftovers.model_validate_json(left))
        await Snapshots(store, settings).sweep()
        await store.hosts.note_cleared(list(waiting))
