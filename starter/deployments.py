"""Publishing, from any machine. Each change is stored as a wish, and the deployment's host carries it out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..activities.hosts.leftovers import Leftovers, clear_away
from ..activities.publishing.versions import version_of
from ..activities.workspace.snapshots import Snapshots
from ..ontology.deployments import Deployment, LogLine, LogSource, Publication, Version, local_url
from ..ontology.errors import Conflict, NotFound
from ..store.database import Store
from ..store.deployments import DeploymentRow, VersionRow, no_deployment
from .handle import polled

if TYPE_CHECKING:
    from .client import Longshift

_STOP_SECONDS = 15


class Deployer:
    """With `projects`, a deployment that has a version from any other looks as if it did not exist.

    A change is waited for, for up to `patience` seconds. One that was not made has an `error`.
    """

    def __init__(
        self, client: "Longshift", store: Store, projects: list[str] | None = None, patience: float | None = None
    ) -> None:
        self._client, self._store, self._projects, self._patience = client, store, projects, patience
        self._rows = store.deployments

    async def publish(self, wish: Publication) -> Deployment:
        store, snapshots = self._store, Snapshots(self._store, self._client.settings)
        run, project = await store.runs.started(wish.run)
        for row in await self._rows.listed(name=wish.name):
            if not self._sees(await self._rows.versions(row.id)):
                raise Conflict(f"The name {wish.name!r} is taken.")
            if row.host != project.host and not store.blobs.bucket:
                raise Conflict(f"{wish.name} is on host {row.host}, and the run's files are on {project.host}.")
        async with snapshots.holding(exclusive=False):
            version = await version_of(store, snapshots, wish, run, project)
            await self._rows.add_version(wish.name, project.host, version)
        return await self._carried_out(wish.name)

    async def listed(self) -> list[Deployment]:
        found = [(row, await self._rows.versions(row.id)) for row in await self._rows.listed()]
        return [self._view(row, versions) for row, versions in found if self._sees(versions)]

    async def get(self, name: str) -> Deployment:
        for row in await self._rows.listed(name=name) if name.isprintable() else ():
            if self._sees(versions := await self._rows.versions(row.id)):
                return self._view(row, versions)
        raise no_deployment(name)

    async def logs(self, name: str, limit: int, after: int = 0, source: LogSource | None = None) -> list[LogLine]:
        return await self._rows.lines((await self.get(name)).id, limit, after, source)

    async def roll_back(self, name: str, to: int | None = None) -> Deployment:
        """To the newest earlier version that has been live, unless one is named."""
        now = await self.get(name)
        if to and to not in (version.number for version in now.versions):
            raise NotFound(f"{name} has no version {to}. `longshift deployment show {name}` lists them.")
        earlier = (v.number for v in now.versions if v.was_live and v.number < (now.version or 0))
        if not (number := to or next(earlier, None)):
            raise Conflict(f"{name} has no earlier version that has been live.")
        await self._rows.wish(now.id, number)
        return await self._carried_out(name)

    async def start(self, name: str) -> Deployment:
        now = await self.get(name)
        await self._rows.wish(now.id, now.version or now.versions[0].number)
        return await self._carried_out(name)

    async def stop(self, name: str) -> Deployment:
        await self._rows.wish((await self.get(name)).id, None)
        return await self._carried_out(name, _STOP_SECONDS)

    async def remove(self, name: str) -> None:
        """A host that does not answer clears its part away once it is back."""
        stopped = await self.stop(name)
        await self._rows.remove(stopped.id)
        await clear_away(self._store, self._client.settings, stopped.host, Leftovers(deployment=stopped.id))

    async def _carried_out(self, name: str, patience: float | None = None) -> Deployment:
        async def settled() -> Deployment | None:
            return None if (now := await self.get(name)).pending else now

        await self._client.stack.up()
        return await polled(settled, patience or self._patience) or await self.get(name)

    def _sees(self, versions: Sequence[VersionRow]) -> bool:
        """A deleted project's name may be another's by now."""
        return self._projects is None or all(v.project_id and v.project in self._projects for v in versions)

    def _view(self, row: DeploymentRow, versions: Sequence[VersionRow]) -> Deployment:
        settings = self._client.settings
        has_no_worker = settings.local_worker and row.host == settings.host_id and not self._client.stack.worker_pids
        return Deployment.model_validate(
            dict(row)
            | {
                "url": row.port and local_url(row.name, row.port),
                "status": "offline" if row.is_on and has_no_worker else row.status,
                "pending": row.is_pending,
                "error": None if row.is_pending else row.error,
                "versions": list(map(_version, versions)),
            }
        )


def _version(row: VersionRow) -> Version:
    return Version.model_validate(dict(row) | {"command": (app := row.app) and app.command, "port": app and app.port})


async def hold_deployments(store: Store) -> list[str]:
    """After a restore: the home that was backed up may still be serving them. Gives what to tell the operator."""
    names = [row.name for row in await store.deployments.listed() if row.wanted]
    await store.deployments.stop_all()
    return [f"Deployment {name} is stopped. To serve it: longshift deployment start {name}" for name in names]
