"""What a run leaves in its project's memory as it closes, and what a fork takes along."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from ...ontology import events as ev
from ...ontology.errors import Conflict
from ...ontology.memory import ENGINE, Entry, in_days
from ...store.database import OUTAGES
from ...store.memory.entries import Filter
from ...store.memory.ledger import Author, Ledger
from ..services import PinnedRun, Services
from .lessons import Lesson, lessons_in
from .offers import holds_memory_tools
from .story import Story

logger = logging.getLogger(__name__)


def summary_cause(run: PinnedRun) -> str:
    return f"{run.execution}/summary"


async def keep(services: Services, run: PinnedRun, ending: ev.RunEnded) -> None:
    """Called before the end is logged, so that the next run in the queue finds it all. It cannot fail the run."""
    try:
        if run.memory.enabled:
            await _keep(services, run, await Story.read(services.log, run.id, ending))
    except OUTAGES:
        raise
    except Exception:
        logger.exception("Run %s leaves no summary", run.id)


async def _keep(services: Services, run: PinnedRun, story: Story) -> None:
    memory, by = services.store.memory, Author(ENGINE, run.id)
    written = await _written_by(services, run.id, run.project.name) if holds_memory_tools(run) else []
    is_experience = run.replies is None and not run.team.finishing_phase
    async with memory.ledger(run.project) as ledger:
        if await ledger.caused_by(summary_cause(run)):
            return
        for entry in [await ledger.newest(entry.id) for entry in written]:
            if entry.memory_type == "working":
                await ledger.change(entry, "expired", by, expires_at=datetime.now(UTC))
        from_steers = {}
        for lesson in lessons_in(story) if is_experience else ():
            with suppress(Conflict):  # The project holds all the lessons that it may.
                entry = await _learn(ledger, run, lesson, by)
                from_steers[lesson.steer_id or ""] = entry.id
        told = {"content": story.summary(), "key_decisions": story.decisions(from_steers)}
        await ledger.create(run.project, "summary", Author(ENGINE, run.id, summary_cause(run)), **told)


async def _learn(ledger: Ledger, run: PinnedRun, lesson: Lesson, by: Author) -> Entry:
    """A lesson that comes up again keeps its wording, which a person may have edited. A forgotten one stays so."""
    until = in_days(lesson.days)
    if twin := await ledger.twin(run.project, "lesson", lesson.agent_id, lesson.fingerprint):
        if twin.state != "active" or twin.actor_run == run.id:
            return twin
        renewed = twin.expires_at and max(twin.expires_at, until)
        return await ledger.change(twin, "confirmed", by, times_seen=twin.times_seen + 1, expires_at=renewed)
    return await ledger.create(
        *(run.project, "lesson", by),
        origin=lesson.origin,
        agent_id=lesson.agent_id,
        content=lesson.content,
        fingerprint=lesson.fingerprint,
        relevance_score=lesson.relevance,
        expires_at=until,
    )


async def inherit(services: Services, run: PinnedRun, source: str, moment: datetime) -> None:
    """A fork gets the memories that its run had written by then, as they were. What was since forgotten stays out."""
    memory = services.store.memory
    if not (run.memory.enabled and (project := await services.store.runs.project_of(source))):
        return
    for entry in (await _written_by(services, source, project))[::-1]:
        if then := next((old for old in await memory.versions(entry.id) if old.updated_at <= moment), None):
            by = Author(ENGINE, run.id, f"{run.execution}/fork/{entry.id}")
            async with memory.ledger(run.project) as ledger:
                if not (then.has_expired or await ledger.caused_by(by.cause)):
                    await ledger.copy(then, run.project, by, source_run=run.id)


async def _written_by(services: Services, run_id: str, project: str) -> list[Entry]:
    found = await services.store.memory.listed(Filter(kind="memory", project=project, run=run_id, shown="all"))
    return [entry for entry in found if entry.state == "active"]
