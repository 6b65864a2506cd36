"""Ending a run: nothing of it is left running, every call has a result, and the files have the last word."""

from temporalio import activity

from ..ontology import events as ev
from ..ontology.errors import LongshiftError
from ..ontology.files import describe_changes
from ..ontology.messages import CloseRun
from ..ontology.runs import RunResult, RunStatus, StepStatus
from ..store.log import Position, first, only
from .gates.notes import review_notes
from .gates.outputs import MOST_FILES_LOGGED
from .media.comfyui.finishing import call_finishing_off
from .memory.keeping import keep
from .sandbox.lifecycle import end_sandboxes
from .services import PinnedRun, Services
from .tools.dispatch import close_calls

_LONGEST_RESULT = 100_000  # The workflow's result crosses Temporal. The store has all of it.


async def close_open_steps(services: Services, run: PinnedRun, reason: str, but: str | None = None) -> None:
    for step in await services.store.runs.steps(run.id):
        if step.status == StepStatus.RUNNING and step.thread_id != but:
            await close_calls(services, run, step.thread_id)
            stopped = ev.ThreadStopped(reason="run_ended"), ev.StepFinished(status=StepStatus.FAILED, error=reason)
            await services.log.append(run.at("finish", step.thread_id), *stopped)
            services.store.transcripts.forget(step.thread_id, run.execution)


class ClosingActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="CloseRun")
    async def close(self, close: CloseRun) -> RunResult:
        services = self._services
        if not (recorded := await services.log.at(Position(close.run, None, "end"))):
            run = services.here(await services.run(close.run))
            await end_sandboxes(services, run)
            await services.mcp.close(run)
            await call_finishing_off(services, run, close.status)
            await close_open_steps(services, run, close.error or "The run was cancelled.")
            await keep(services, run, ending := await self._ending(run, close))
            recorded = await services.log.append(run.at("end"), ending)
        ended = only(recorded, ev.RunEnded)
        if close.status == RunStatus.FAILED and ended.error != close.error:  # As when a finished run is reset.
            return RunResult(id=close.run, status=close.status, error=close.error)
        return RunResult(
            id=close.run,
            status=ended.status,
            result=ended.result and ended.result[:_LONGEST_RESULT],
            error=ended.error,
            review_notes="\n".join(ended.review_notes)[:_LONGEST_RESULT] or None,
        )

    async def _ending(self, run: PinnedRun, close: CloseRun) -> ev.RunEnded:
        services, ending = self._services, ev.RunEnded(status=close.status, error=close.error)
        start = first(await services.log.at(run.at("workspace")), ev.WorkspaceRecorded)
        if not (start and run.is_here):  # A run can be given up while its host is lost.
            return ending
        before = await services.snapshots.manifest(start.snapshot)
        try:
            async with services.recording(run, tidy=True) as (recorded, now):
                await services.log.append(run.at("final-workspace"), recorded)
        except (LongshiftError, OSError) as error:
            if isinstance(error, ConnectionError):
                raise
            if close.status != RunStatus.COMPLETED:
                return ending
            return ev.RunEnded(status=RunStatus.FAILED, error=f"The finished work cannot be checked: {error}")

        files = sorted(describe_changes(before, now), key=lambda file: file.path.count("/"))[:MOST_FILES_LOGGED]
        if close.status != RunStatus.COMPLETED:
            return ending.model_copy(update={"files": files})
        last = only(await services.log.at(run.at("finish", close.result_thread)), ev.StepFinished)
        notes = await review_notes(services, run, before, now)
        return ev.RunEnded(status=close.status, result=last.result, review_notes=notes, files=files)
