"""The activities of a finishing pass. Each moves its gate on by one status, and may be repeated."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlmodel import col, update
from sqlmodel.ext.asyncio.session import AsyncSession
from temporalio import activity

from ...composition.finishing import ANSWER, BRIEF, finishing_template
from ...composition.schema import ProjectTemplate
from ...ontology import events as ev
from ...ontology.content import text_of, title_of
from ...ontology.errors import BadInput, LongshiftError
from ...ontology.messages import Asked, FinishingPhase
from ...ontology.operators import Finishing, FinishingStatus, FinishingStep, finishing_workflow_id
from ...ontology.requested_files import named_files, requested_files
from ...ontology.runs import RunStatus
from ...store.log import Position, first
from ...store.projections import storable
from ...store.tables import BuildRun, FinishingGate, Project, QuestionRow
from ..models.narration import clipped
from ..services import Services
from ..workspace.folder import Refused, sibling
from ..workspace.snapshots import folder_of
from .questions import Unanswered, answer_to

_LONGEST_BRIEF = 100_000


class FinishingActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._gates = services.store.finishing

    @activity.defn(name="OpenFinishingGate")
    async def open_for_run(self, run_id: str) -> str | None:
        """The project's name, or None if it cannot have a pass. The run is still open, so its key can be kept."""
        run = await self._services.run(run_id)
        row, _ = await self._services.store.runs.row(run_id) or (None, None)
        try:
            sealed = row and row.sealed_slot
            await self._gates.open(run.project.name, source=row, sealed_slot=sealed, sandbox=run.sandbox_choice)
        except BadInput as error:
            await self._services.log.append(run.at("no-finishing"), ev.Notice(text=str(error)))
            return None
        return run.project.name

    @activity.defn(name="BeginReview")
    async def begin_review(self, step: FinishingStep) -> FinishingPhase:
        await self._gates.open(step.project, execution=step.execution)
        async with self._gates.changing(step.project) as (project, gate, session):
            source = Position(gate.source_run_guid or "", None, "request")
            asked = first(await self._services.log.at(source), ev.UserMessage)
            wish = clipped(text_of(asked.content), 8000) if asked else "(no longer stored)"
            message = f"Review the finished build in this workspace, and write {BRIEF}.\n\nIt was made for: {wish}"
            phase = await _phase(session, project, gate, step, 1, message, [BRIEF])
            gate.phase1_run_guid = phase.run
        return phase

    @activity.defn(name="AskAboutBrief")
    async def ask(self, step: FinishingStep) -> Asked:
        """The gate advances only on the brief itself, read from disk."""
        async with self._gates.changing(step.project) as (project, gate, _):
            review = await self._services.store.runs.get(gate.phase1_run_guid or "")
            if review.status != RunStatus.COMPLETED or not (brief := _read(project, BRIEF).strip()):
                raise LongshiftError(f"No brief reached disk. {review.error or ''}".strip())
            gate.status, gate.brief_written_at = FinishingStatus.AWAITING_ANSWER, gate.brief_written_at or _now()
        run = await self._services.run(review.id)
        try:
            workflow = finishing_workflow_id(step.project)
            await answer_to(self._services, run, run.at("finishing"), "finishing", brief, workflow_id=workflow)
        except Unanswered as waiting:
            return waiting.question
        raise LongshiftError("The brief was answered before it was written.")

    @activity.defn(name="WriteAnswer")
    async def write_answer(self, step: FinishingStep) -> FinishingPhase:
        async with self._gates.changing(step.project) as (project, gate, session):
            asked = await self._services.store.runs.questions(run_id=gate.phase1_run_guid, only_open=False)
            answer, folder = next(q.answer or "" for q in asked if q.kind == "finishing"), folder_of(project)
            try:
                await asyncio.to_thread(folder.write, draft := sibling(ANSWER, "answer"), f"{answer}\n".encode())
                folder.rename(draft, ANSWER)
            except OSError as error:
                raise LongshiftError(f"The answer could not be written to {ANSWER}: {error.strerror}.") from None
            there = {name for name in named_files(answer) if folder.stat(name)}
            owed = [name for name in requested_files(answer, there) if name in there] or ["./"]
            message = f"{answer}\n\nThat is the owner's answer to {BRIEF}. It is also in {ANSWER}. Apply it."
            phase = await _phase(session, project, gate, step, 2, message, owed)
            gate.status, gate.phase2_run_guid = FinishingStatus.PHASE_2, phase.run
            gate.answered_at = gate.answered_at or _now()
        return phase

    @activity.defn(name="CloseFinishingGate")
    async def close(self, step: FinishingStep) -> Finishing:
        async with self._gates.changing(step.project) as (_, gate, session):
            if gate.execution in (None, step.execution) and gate.status not in ("Done", "Failed"):
                applied = None if step.note else await session.get(BuildRun, gate.phase2_run_guid)
                if applied and applied.status == RunStatus.COMPLETED:
                    gate.status, gate.phase2_done_at, gate.note = FinishingStatus.DONE, _now(), applied.review_notes
                else:
                    note = step.note or (applied and applied.error) or "The second phase was cancelled."
                    gate.status, gate.note = FinishingStatus.FAILED, storable(note)
                gate.sealed_slot = None
                unanswered = (col(QuestionRow.run_id) == gate.phase1_run_guid) & col(QuestionRow.closed_at).is_(None)
                await session.exec(update(QuestionRow).where(unanswered).values(closed_at=_now()))
        return Finishing.model_validate(gate, from_attributes=True)


def _now() -> datetime:
    return datetime.now(UTC)


def _read(project: Project, path: str) -> str:
    with suppress(OSError, Refused), folder_of(project).open(path) as file:
        return file.read(_LONGEST_BRIEF).decode("utf-8-sig", errors="replace")
    return ""


async def _phase(
    session: AsyncSession,
    project: Project,
    gate: FinishingGate,
    step: FinishingStep,
    phase: int,
    message: str,
    owed: list[str],
) -> FinishingPhase:
    """A phase's run. Its row carries the phase, which no template may set."""
    run_id = f"finish-{step.execution[-12:]}-{phase}"
    if not await session.get(BuildRun, run_id):
        built = await session.get(BuildRun, gate.source_run_guid)
        title = title_of(f"{'Review' if phase == 1 else 'Finish'}: {built.title if built else project.name}")
        row = BuildRun(id=run_id, title=title, source_agent="finishing", finishing_phase=phase)
        row.sealed_slot, row.sandbox_choice = gate.sealed_slot, gate.sandbox_choice
        session.add(row)
    request: dict[str, Any] = {
        "template": finishing_template(ProjectTemplate.model_validate(gate.source_template), phase, owed),
        "message": message,
        "project": project.name,
        "sourceAgent": "finishing",
    }
    return FinishingPhase(run=run_id, host=project.host, request=request)
