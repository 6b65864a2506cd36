"""What activities share: the store, the library, and each run as it was pinned."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cachetools import LRUCache
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ..composition.library import Library
from ..composition.schema import MemoryConfig, ProjectTemplate, TeamConfig, TeamNode
from ..ontology import events as ev
from ..ontology.content import text_of
from ..ontology.files import Manifest
from ..ontology.messages import WRONG_HOST, Member
from ..ontology.recordings import Recording
from ..ontology.runs import RunOptions
from ..settings import Settings
from ..store.database import Store
from ..store.log import EventLog, Position, RunIsOver, only
from ..store.tables import Project
from ..store.transcript import Transcript
from .mcp.connections import Connections
from .sandbox.mounts import beyond_workspace, require_allowed, shared_folder
from .sandbox.stations import Station, stations_of
from .workspace.folder import Folder
from .workspace.snapshots import Snapshots, folder_of
from .workspace.view import View

if TYPE_CHECKING:
    from .sandbox.workbench import Workbench
    from .tools.declaration import Tool


def scratch_folder(settings: Settings, execution: str) -> Path:
    """What a run keeps on this machine besides its workspace and its sandboxes."""
    return settings.folder("runs") / execution


@dataclass
class PinnedRun:
    """What was settled when a run was admitted. Editing the template afterwards changes none of it."""

    id: str
    execution: str
    project: Project
    queue_number: int
    template: ProjectTemplate
    agents: dict[str, ev.Agent]
    sandbox_choice: str | None
    options: RunOptions
    replies: dict[str, list[ev.Event]] | None  # A recording that stands in for every model.
    is_here: bool  # Its files are on this host.
    epoch: int | None  # Set on its host, if it could move to another.
    # What this worker has worked out from the above.
    tools: "dict[str, Tool] | None" = None
    workbenches: "dict[str, Workbench]" = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)
    request: str | None = None
    snapshots: dict[Position, str] = field(default_factory=dict)

    @cached_property
    def stations(self) -> dict[str, Station]:
        return stations_of(self.team, self.agents)

    def sandboxes_of(self, agent_id: str) -> list[str]:
        """More than one, if it works in a pool."""
        return [name for name, station in self.stations.items() if agent_id in station.agents]

    @property
    def team(self) -> TeamConfig:
        return self.template.team

    @property
    def memory(self) -> MemoryConfig:
        return self.team.memory or MemoryConfig()

    @property
    def folder(self) -> Folder:
        return folder_of(self.project)

    def node(self, agent_id: str) -> TeamNode | None:
        """A subagent has none."""
        return next((node for node in self.team.nodes if node.id == agent_id), None)

    def agent_meant(self, written: str) -> str:
        """The id that was meant, forgiving case, spaces and the use of a name. Unknown ones come back as written."""
        wanted, nodes = written.strip().lstrip("@").casefold(), self.team.nodes
        by_id = (node.id for node in nodes if node.id.casefold() == wanted)
        by_name = [node.id for node in nodes if node.name.casefold() == wanted]
        return min(by_id, key=lambda found: found != written, default=by_name[0] if len(by_name) == 1 else written)

    def member(self, agent_id: str) -> Member:
        agent, node = self.agents[agent_id], self.node(agent_id)
        refinements = node.reflection.max_refinements if node and node.reflection and node.reflection.enabled else 0
        return Member(
            id=agent_id,
            slot=agent.slot,
            capacity=agent.slot_capacity,
            max_turns=agent.max_turns,
            refinements=refinements,
        )

    def at(self, name: str, thread: str | None = None) -> Position:
        return Position(self.id, thread, name, self.epoch)


class Services:
    def __init__(self, settings: Settings, store: Store, library: Library) -> None:
        self.settings = settings
        self.store = store
        self.log: EventLog = store.log
        self.library = library
        self.snapshots = Snapshots(store, settings)
        self.mcp = Connections(settings, store)
        self._pinned: LRUCache[tuple[str, str | None], PinnedRun] = LRUCache(1000)
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, run_id: str) -> PinnedRun:
        if not activity.in_activity():
            return await self.read_run(run_id)
        # Keyed by the calling workflow too, because the id of a deleted run may be used again.
        key = (run_id, activity.info().workflow_run_id)
        if key not in self._pinned:
            self._pinned[key] = await self.read_run(run_id)
        return self._pinned[key]

    def forget(self, which: Callable[[PinnedRun], bool]) -> list[PinnedRun]:
        """A run's host is the one thing about it that can change."""
        return [self._pinned.pop(key) for key, run in list(self._pinned.items()) if which(run)]

    async def read_run(self, run_id: str) -> PinnedRun:
        row, project = await self.store.runs.row(run_id) or (None, None)
        if not (row and project and row.execution and row.agents and row.queue_number):
            raise RunIsOver(f"Run {run_id} is not in the store.")
        template = ProjectTemplate.model_validate(row.template)
        agents = {name: ev.Agent.model_validate(agent) for name, agent in row.agents.items()}
        is_mine, can_move = project.host == self.settings.host_id, self.store.blobs.bucket is not None
        return PinnedRun(
            *(run_id, row.execution, project, row.queue_number, template, agents, row.sandbox_choice),
            options=RunOptions.model_validate(row.options or {}),
            replies=Recording.model_validate(row.recording).replies if row.recording else None,
            is_here=is_mine and not (can_move and await self.store.hosts.move_under_way(project)),
            epoch=row.epoch if is_mine and can_move else None,
        )

    async def transcript(self, run: PinnedRun, thread: str) -> Transcript:
        return await self.store.transcripts.load(run.id, thread, run.execution)

    def require_host(self, host: str | None) -> None:
        """For a request that names its host. A worker that answers for a lost one leaves it to wait."""
        if host not in (None, self.settings.host_id):
            raise ApplicationError(
                f"This worker is not on host {host}.", type=WRONG_HOST, non_retryable=activity.info().is_local
            )

    def here(self, run: PinnedRun) -> PinnedRun:
        """Sends a local activity that landed away from the run's files back, to be queued for their host."""
        if not run.is_here and activity.in_activity() and activity.info().is_local:
            message, benign = f"The files are on host {run.project.host}.", ApplicationErrorCategory.BENIGN
            raise ApplicationError(message, type=WRONG_HOST, non_retryable=True, category=benign)
        return run

    def writing(self, run: PinnedRun) -> asyncio.Lock:
        """Held by a file tool from reading a file until its change is logged and in place."""
        return self._writing.setdefault(run.id, asyncio.Lock())

    @asynccontextmanager
    async def recording(
        self, run: PinnedRun, *, tidy: bool = False
    ) -> AsyncIterator[tuple[ev.WorkspaceRecorded, Manifest]]:
        """Record the run's workspace. Log the event inside this block."""
        as_of = None
        if run.epoch is not None:  # Its next host must know which changes the snapshot may have missed.
            async with self.writing(run):
                as_of = (head := await self.log.head(run.id)) and head.seq
        async with self.snapshots.taken(run.project, tidy=tidy) as (snapshot, files):
            yield ev.WorkspaceRecorded(snapshot=snapshot, as_of=as_of), files

    async def reply_at(self, run: PinnedRun, at: Position) -> Sequence[ev.Event]:
        """What a model said at a position: in the log or, failing that, in the recording that the run plays."""
        if (logged := await self.log.at(at)) or not (played := (run.replies or {}).get(at.key)):
            return logged
        return await self.log.append(at, *played)

    async def request(self, run: PinnedRun) -> str:
        if run.request is None:
            run.request = text_of(only(await self.log.at(run.at("request")), ev.UserMessage).content)
        return run.request

    async def files_at(self, run: PinnedRun, moment: str, thread: str | None = None) -> Manifest:
        """The workspace as recorded at a position: `workspace` before the run, or a thread's `begin` or `stopped`."""
        if (at := run.at(moment, thread)) not in run.snapshots:
            run.snapshots[at] = only(await self.log.at(at), ev.WorkspaceRecorded).snapshot
        return await self.snapshots.manifest(run.snapshots[at])

    def view(self, run: PinnedRun, agent: ev.Agent) -> View:
        if agent.sandbox not in run.views:
            station = run.stations[agent.sandbox]
            require_allowed(run.team, self.settings, run.folder.root)
            read_only = shared_folder(run.team) if station.only_reads_shared else None
            run.views[agent.sandbox] = View(run.folder, beyond_workspace(station, self.settings), read_only)
        return run.views[agent.sandbox]
