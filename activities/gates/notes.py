"""Review notes: why a run that completed still needs its owner's eyes."""

import asyncio

from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.files import Manifest
from ...ontology.obligations import shortfalls
from ...store.log import first, only
from ..services import PinnedRun, Services
from ..steps.owing import owed_by_node
from .checks import failure_of

_MOST_NOTES = 100


async def review_notes(services: Services, run: PinnedRun, before: Manifest, now: Manifest) -> list[str]:
    log, notes = services.log, []
    graded, iteration = None, 0
    while later := first(await log.at(run.at(f"outcome{iteration + 1}")), ev.Assessed):
        graded, iteration = later, iteration + 1

    # Only the newest attempt at each step of the last iteration speaks.
    prefix = f"i{iteration}-" if iteration > 1 else ""
    newest = {
        key: only([item.event], ev.StepFinished)
        for item in reversed(await log.about(run.id, "step.finished"))
        if (key := (item.thread_id or "").rpartition(".")[0]).startswith(prefix)
    }
    notes += [note for step in newest.values() for note in step.review_notes]

    request, read = await services.request(run), services.snapshots.reader(now)
    for node in run.team.nodes:
        unmet = await asyncio.to_thread(shortfalls, owed_by_node(node, request, before).outputs, now, read)
        notes += [f"At the end of the run, what {node.id} owes is not all there: {gap}." for gap in unmet.values()]
        check = first(await log.at(run.at(f"final-check/{node.id}")), ev.CheckRan)
        if check and (failure := failure_of(check)):
            notes.append(f"At the end of the run, for {node.id}, {failure}")
    if written := await log.latest(run.id, "plan", ev.PlanWritten):
        notes += [f"Plan step {s.step_number} was dropped: {s.description}" for s in written.plan.steps if s.dropped]
    if graded and graded.verdict != "passed":
        notes.append(f"The grader's verdict on the outcome is {graded.verdict}. {graded.objections}")
    return [one_line(note, 1000) for note in dict.fromkeys(notes)][:_MOST_NOTES]
