"""What happens between a run's admission and its first agent."""

import asyncio

from temporalio import activity

from ..composition.game_kit import SCRIPT, kit_files, whereabouts
from ..ontology import events as ev
from ..ontology.errors import LongshiftError
from ..ontology.files import PROJECT_NOTES
from ..ontology.messages import InitCommand, Outset, SetStatus
from ..ontology.runs import RunStatus
from ..store.log import Position
from .arbiter.registry import needs_of_team, registered
from .brevity import may_take_time
from .dialogue.standing import record_standing
from .git.cloning import clone_into_empty
from .lineage import fork
from .media.comfyui.choosing import require_comfyui
from .media.narration import require_narration
from .models.slots import Slots
from .sandbox.lifecycle import run_init_command, start_sandboxes
from .sandbox.mounts import make_mount_points
from .services import PinnedRun, Services
from .tools.served import list_served_tools
from .workspace.access import permitted
from .workspace.folder import Folder, Refused, in_git, sibling


class PreparationActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="TakeWorkspace")
    async def take_workspace(self, run_id: str) -> Outset | None:
        """Wait for the runs ahead in the workspace's queue, then record it so that it can be restored."""
        services, run = self._services, self._services.here(await self._services.run(run_id))
        require_comfyui(services.settings, run)
        await require_narration(services.settings, run)
        outset, announced = await self._outset(run), None
        while writer := await services.store.runs.writer_of(run.project, ahead_of=run.queue_number):
            may_take_time("wait for the workspace")
            if writer != announced:
                notice = ev.Notice(text=f"Waiting for run {writer}, which is using this workspace.")
                await services.log.append(run.at(f"queued/{(announced := writer)}"), notice)
            await asyncio.sleep(0.25)
        if not run.project.managed and permitted(services.settings, run.project.local_path) != run.folder.root:
            raise LongshiftError(f"The workspace {run.folder.root} has become a link to another folder.")
        if run.options.follow_up:
            followed, own = [await services.store.runs.get(name) for name in (run.options.follow_up, run_id)]
            if followed.status == RunStatus.CANCELLED and (followed.finished_at or own.created_at) > own.created_at:
                raise LongshiftError(f"Run {followed.id} was cancelled while this follow-up waited for it.")
        if run.options.fork:
            may_take_time("copy the workspace")
            return (outset or Outset()).model_copy(update={"inherited": await fork(services, run, run.options.fork)})
        if not await services.log.at(run.at("workspace")):
            await self._clone(run)
            await self._record(run, "workspace")
        await asyncio.to_thread(_lay_out, run)
        return outset

    @activity.defn(name="StartSandbox")
    async def start_sandbox(self, run_id: str) -> None:
        run = self._services.here(await self._services.run(run_id))
        if run.epoch and not run.options.fork:  # It has moved, maybe since its workspace was laid out.
            await asyncio.to_thread(_lay_out, run)
        make_mount_points(run.team, self._services.settings, run.folder)
        await start_sandboxes(self._services, run)
        await list_served_tools(self._services, run)
        if run.epoch is not None:
            await self._record(run, "laid-out")

    @activity.defn(name="InitCommand")
    async def init_command(self, init: InitCommand) -> None:
        run = await self._services.run(init.run)
        await run_init_command(self._services, run, init.index)
        if run.epoch is not None and init.index == len(run.team.container_init_commands or ()) - 1:
            await self._record(run, "set-up")  # Or a move before the first step would lose what init made.

    @activity.defn(name="SetStatus")
    async def set_status(self, change: SetStatus) -> None:
        at = Position(change.run, None, f"status{change.change}")
        if change.stance:
            await record_standing(self._services, change, at)
        else:
            event = ev.RunRunning() if change.status == RunStatus.RUNNING else ev.RunIdle(status=change.status)
            await self._services.log.append(at, event)

    async def _outset(self, run: PinnedRun) -> Outset | None:
        """What it must lease, by this host's settings, which are the ones that its tools will read."""
        settings, store = self._services.settings, self._services.store
        if not registered(settings):
            return None
        sealed = (await store.runs.pulse(run.id)).sealed_slot
        slots = Slots(settings, store.sealer.unseal(sealed) if sealed else None)
        need, summarisers = needs_of_team(settings, slots, run.team, run.agents if run.replies is None else {})
        return Outset(need=need, summarisers_need=summarisers)

    async def _clone(self, run: PinnedRun) -> None:
        """Only into a folder of Longshift's that no run has worked in."""
        services, repository, folder = self._services, run.project.github_repo, run.folder.root
        is_empty = repository and run.project.managed and not any(folder.iterdir())
        if repository and is_empty and not await services.store.runs.latest_snapshot(run.project):
            may_take_time("clone the repository")
            await services.log.append(run.at("cloning"), ev.Notice(text=f"Cloning {repository}."))
            await clone_into_empty(repository, folder)

    async def _record(self, run: PinnedRun, moment: str) -> None:
        async with self._services.recording(run) as (recorded, _):
            await self._services.log.append(run.at(moment), recorded)


def _lay_out(run: PinnedRun) -> None:
    """Make the template's folders, game kit and project notes, where the workspace lacks them."""
    folder, kit = run.folder, run.team.starter_kit_dir
    brief = run.team.project_brief and f"{run.team.project_brief}\n"
    notes = "\n".join(filter(None, [brief, run.template.project_config_template, kit and whereabouts(kit)]))
    try:
        for path in run.template.directories:
            with folder.directory(folder.locate(path.replace("\\", "/")), create=True):
                pass
        if kit:
            _copy_kit(folder, folder.locate(kit))
        if notes:
            _add_if_missing(folder, PROJECT_NOTES, notes.encode())
    except (OSError, Refused) as error:
        raise LongshiftError(f"The template's directories cannot be made in {folder.root}: {error}") from None


def _copy_kit(folder: Folder, place: str) -> None:
    if in_git(place):
        raise Refused("starter_kit_dir leads into .git.")
    if folder.stat(f"{place}/{SCRIPT}") is None:
        for name, content in kit_files().items():
            _add_if_missing(folder, f"{place}/{name}", content)


def _add_if_missing(folder: Folder, path: str, content: bytes) -> None:
    if folder.stat(path) is None:
        folder.write(draft := sibling(path, "layout"), content)
        folder.rename(draft, path)
