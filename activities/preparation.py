"""What happens between a run's admission and its first agent."""

import asyncio

from temporalio import activity

from ..ontology import events as ev
from ..ontology.errors import LongshiftError
from ..ontology.messages import Inheritance, InitCommand, SetStatus
from ..ontology.runs import RunStatus
from ..store.log import Position, RunIsOver, only
from .lineage import fork, recall_conversation
from .sandbox.backends import best_backend
from .sandbox.jobs import Job
from .services import PinnedRun, Services, scratch_folder
from .steps.attempts import PROJECT_NOTES
from .workspace.access import permitted
from .workspace.folder import Refused, sibling

_INIT_OUTPUT_BYTES = 4000


class PreparationActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="TakeWorkspace")
    async def take_workspace(self, run_id: str) -> Inheritance | None:
        """Wait for the runs ahead in the workspace's queue, then record it so that it can be restored."""
        services, run = self._services, await self._services.run(run_id)
        announced = None
        while writer := await services.store.runs.writer_of(run.project, ahead_of=run.queue_number):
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
            return await fork(services, run, run.options.fork)
        if (run.options.project or run.options.follow_up) and not run.team.finishing_phase:
            await recall_conversation(services, run)
        if not await services.log.at(run.at("workspace")):
            async with services.snapshots.taken(run.project) as (snapshot, _):
                await services.log.append(run.at("workspace"), ev.WorkspaceRecorded(snapshot=snapshot))
        await asyncio.to_thread(_lay_out, run)
        return None

    @activity.defn(name="StartSandbox")
    async def start_sandbox(self, run_id: str) -> None:
        services, run = self._services, await self._services.run(run_id)
        chosen = run.sandbox_choice or services.settings.sandbox
        if await services.log.at(run.at("sandbox")) or not (chosen or _needs_a_sandbox(run)):
            return
        services.settings.folder("runs", run.execution)
        (scratch_folder(services.settings, run.execution) / "outputs").mkdir(exist_ok=True)
        sandbox = await services.sandbox(run, backend := chosen or await best_backend())
        try:
            await sandbox.start()
            if (await services.store.runs.status(run_id)).is_final:  # While this worker stalled.
                raise RunIsOver(f"Run {run_id} has ended.")
        except LongshiftError:
            await sandbox.stop()
            raise
        started = ev.SandboxStarted(backend=backend, network=sandbox.has_network, description=sandbox.description)
        await services.log.append(run.at("sandbox"), started)

    @activity.defn(name="InitCommand")
    async def init_command(self, init: InitCommand) -> None:
        services, run = self._services, await self._services.run(init.run)
        command, settings = (run.team.container_init_commands or [])[init.index], services.settings
        position = run.at(f"init{init.index}")
        if not (recorded := await services.log.at(position)):
            sandbox = await services.sandbox(run)
            job = Job(sandbox, f"init-{init.index}")
            exit_code, output = await job.run_for_the_engine(command, settings, _INIT_OUTPUT_BYTES, as_root=True)
            await sandbox.hand_back_files()
            ran = ev.InitCommandRan(command=command, exit_code=exit_code, output=output)
            recorded = await services.log.append(position, ran)
        if (ran := only(recorded, ev.InitCommandRan)).exit_code != 0:
            status = "" if ran.exit_code is None else f" with exit status {ran.exit_code}"
            raise LongshiftError(f"The init command `{command[:2000]}` failed{status}:\n{ran.output}")

    @activity.defn(name="SetStatus")
    async def set_status(self, change: SetStatus) -> None:
        event = ev.RunRunning() if change.status == RunStatus.RUNNING else ev.RunIdle(status=change.status)
        await self._services.log.append(Position(change.run, None, f"status{change.change}"), event)


def _lay_out(run: PinnedRun) -> None:
    """Make the template's folders and project notes, where the workspace lacks them."""
    folder, notes = run.folder, run.template.project_config_template
    try:
        for path in run.template.directories:
            with folder.directory(folder.locate(path.replace("\\", "/")), create=True):
                pass
        if notes and folder.stat(PROJECT_NOTES) is None:
            folder.write(draft := sibling(PROJECT_NOTES, "notes"), notes.encode())
            folder.rename(draft, PROJECT_NOTES)
    except (OSError, Refused) as error:
        raise LongshiftError(f"The template's directories cannot be made in {folder.root}: {error}") from None


def _needs_a_sandbox(run: PinnedRun) -> bool:
    runs_commands = any("run_command" in (*agent.tools, *agent.requestable) for agent in run.agents.values())
    checks = [part.check for part in [*run.team.nodes, *(run.team.plan_steps or ())]]
    return runs_commands or any(checks) or bool(run.team.container_init_commands)
