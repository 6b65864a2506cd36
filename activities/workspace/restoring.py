"""Undoing a run, on its project's host."""

import secrets
from pathlib import Path

from ...ontology import events as ev
from ...ontology.errors import BadInput, LongshiftError
from ...ontology.files import describe_changes
from ...ontology.messages import Restore
from ...ontology.runs import Restoration
from ...settings import Settings
from ...store.database import Store
from ...store.log import Position, first, only
from .snapshots import Snapshots, differing_paths, folder_of


async def snapshot_meant(store: Store, wish: Restore) -> str:
    run_id, to = wish.run, wish.to
    if wish.undo and to:
        raise BadInput("Give --undo or --to, not both.")
    if not (wish.undo or to):
        if began := first(await store.log.at(Position(run_id, None, "workspace")), ev.WorkspaceRecorded):
            return began.snapshot
        await store.runs.refuse_imported(run_id, "recorded files")
        raise BadInput(f"Run {run_id} never reached its workspace.")
    for item in await store.log.about(run_id, "workspace.restored"):
        past = only([item.event], ev.WorkspaceRestored)
        if past.replaced_snapshot.startswith(to) if to else past.to_start:
            return past.replaced_snapshot
    raise BadInput(f"No restore of run {run_id} replaced {f'a snapshot {to!r}' if to else 'anything'}.")


async def restore_here(store: Store, settings: Settings, wish: Restore) -> Restoration:
    wanted, snapshots = await snapshot_meant(store, wish), Snapshots(store, settings)
    async with store.runs.deciding_on_workspaces(at_length=True):  # Nor can the project move meanwhile.
        _, project = await store.runs.row(wish.run) or (None, None)
        assert project, "A run with a snapshot has a project."
        project.refuse_other_host(settings.host_id)
        if writer := await store.runs.writer_of(project):
            raise BadInput(f"Run {writer} is using this workspace. Wait for it, or `longshift cancel {writer}`.")
        Path(project.local_path).mkdir(parents=True, exist_ok=True)
        async with snapshots.taken(project) as (replaced, now):
            if not differing_paths(then := await snapshots.manifest(wanted), now):
                return Restoration(changes=[], replaced=replaced)
            await store.log.append(
                Position(wish.run, None, f"restore-{secrets.token_hex(8)}"),
                ev.WorkspaceRecorded(snapshot=replaced),
                ev.WorkspaceRestored(snapshot=wanted, replaced_snapshot=replaced, to_start=not (wish.undo or wish.to)),
                after_end=True,
            )
            try:
                await snapshots.put_back(folder_of(project), then, now)
            except OSError as error:
                raise LongshiftError(f"The restore stopped partway: {error}. Fix that and run it again.") from None
    return Restoration(changes=describe_changes(now, then), replaced=replaced)
