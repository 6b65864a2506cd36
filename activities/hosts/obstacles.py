"""Whether a project can leave its lost host for this one. In doubt it stays: waiting loses nothing."""

from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...ontology.leases import arbiter_id
from ...store.host_tables import Host
from ...store.log import first, only
from ..sandbox.backends import why_unusable
from ..sandbox.mounts import beyond_workspace
from ..services import PinnedRun, Services
from ..workspace.last_known import last_known_of_project
from ..workspace.snapshots import contents_of


async def why_it_must_stay(services: Services, asking: PinnedRun, host: Host) -> str | None:
    """None means that its files have been downloaded, so that nothing is left to fail after the move."""
    project, store = asking.project, services.store
    if not project.managed:
        return f"its workspace is your own folder, {project.local_path}."
    if not (store.blobs.bucket and host.shares_blobs):
        return "its files are only there, unless every host has the setting blob_url."
    try:
        for run in [await services.read_run(name) for name in await store.hosts.open_runs(project)]:
            if reason := await _what_ties(services, run):
                return reason
        if known := await last_known_of_project(store, services.snapshots, project):
            await store.blobs.fetch_all(contents_of(known.files.values()))
    except LongshiftError as error:
        return f"on host {services.settings.host_id}: {error}"
    return None


async def _what_ties(services: Services, run: PinnedRun) -> str | None:
    settings, log = services.settings, services.log
    for mount in (mount for station in run.stations.values() for mount in beyond_workspace(station, settings)):
        if not mount.read_only:
            return f"agents write to {mount.source} there, which is not recorded."
    for lease in (only([item.event], ev.LeaseChanged) for item in await log.about(run.id, "session.lease", newest=1)):
        if units := lease.units.get(arbiter_id(run.project.host)):
            return f"run {run.id} uses {', '.join(units)} there."
    started = first(await log.at(run.at("sandbox")), ev.SandboxStarted)
    if origin := started.origin if started else await services.store.container_snapshots.restored_in(run.project):
        return f"its sandbox starts from snapshot {origin.id}, which is only there."
    if (backend := started.backend if started else run.sandbox_choice) and (
        why := await why_unusable(backend, settings)
    ):
        return f"on host {settings.host_id}: {why}"
    recorded = {
        only([item.event], ev.WorkspaceRecorded).snapshot for item in await log.about(run.id, "workspace.recorded")
    }
    if (bucket := services.store.blobs.bucket) and await bucket.lacks(recorded):
        return f"run {run.id} recorded files that are not in the bucket."
    return None
