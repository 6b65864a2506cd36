"""Review notes: why a run that completed still needs its owner's eyes."""

import asyncio
import posixpath

from ...composition.game_kit import without_credit_for_kit
from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.files import Manifest, changed_paths
from ...ontology.gates import doubts
from ...ontology.obligations import parse_all, shortfalls
from ...ontology.pages import some_of
from ...ontology.requested_files import unaccounted_for
from ...ontology.runs import Step, StepKind, StepStatus
from ...store.log import first, only
from ..services import PinnedRun, Services
from ..steps.owing import owed_by_node
from .checks import failure_of, owed_checks

_MOST_NOTES = 100
_MOST_FILES_READ = 200


async def review_notes(services: Services, run: PinnedRun, before: Manifest, now: Manifest) -> list[str]:
    log, notes = services.log, []
    graded, iteration = None, 0
    while run.options.outcome and (later := first(await log.at(run.at(f"outcome{iteration + 1}")), ev.Assessed)):
        graded, iteration = later, iteration + 1

    # Only the newest attempt at each step of the last iteration speaks.
    prefix = f"i{iteration}-" if iteration > 1 else ""
    newest = {
        item.step_key: only([item.event], ev.StepFinished)
        for item in reversed(await log.about(run.id, "step.finished"))
        if item.step_key.startswith(prefix)
    }
    notes += [note for step in newest.values() for note in step.review_notes]

    steps = [step for step in await services.store.runs.steps(run.id) if step.thread_id.startswith(prefix)]
    last_delegates = {step.agent_id: step for step in steps if step.kind == StepKind.DELEGATE}
    notes += [f"The last task given to {name} was not done: {s.error}" for name, s in last_delegates.items() if s.error]
    notes += await _not_there_at_the_end(services, run, steps, before, now)

    for index in range(len(await owed_checks(services, run))):
        if (check := first(await log.at(run.at(f"final-check{index}")), ev.CheckRan)) and (
            failure := failure_of(check)
        ):
            notes.append(f"At the end of the run, {failure}")
    delivered = {only([i.event], ev.SteerDelivered).steer_id for i in await log.about(run.id, "user.steer_delivered")}
    for steer in (only([item.event], ev.SteerQueued) for item in await log.about(run.id, "user.steer_queued")):
        if steer.steer_id not in delivered and not steer.steer_id.startswith(ev.FROM_THE_ENGINE):
            notes.append(f"A steer reached nobody, because the work had already finished: {steer.text}")
    for moved in (
        (only([item.event], ev.WorkspaceMoved) for item in await log.about(run.id, "moved")) if run.epoch else ()
    ):
        if affected := [*moved.unknown_commands, *moved.lost_commands, *moved.lost_paths]:
            notes.append(f"Host {moved.from_host} was lost, and with it the work of: {'; '.join(affected)}")
    if written := await log.latest(run.id, "plan", ev.PlanWritten):
        notes += [f"Plan step {s.step_number} was dropped: {s.description}" for s in written.plan.steps if s.dropped]
    for key in (key for key, events in (run.replies or {}).items() if events):
        if not await log.at(run.at(key)):
            notes.append(f"The recording's reply {key} was never asked for: this run took another course.")
    if graded and graded.verdict != "passed":
        notes.append(f"The grader's verdict on the outcome is {graded.verdict}. {graded.objections}")
    return [one_line(note, 1000) for note in dict.fromkeys(notes)][:_MOST_NOTES]


async def _not_there_at_the_end(
    services: Services, run: PinnedRun, steps: list[Step], before: Manifest, now: Manifest
) -> list[str]:
    """What the nodes owe, whether or not they were given work, and what each plan step once delivered."""
    request, notes = await services.request(run), []
    now = without_credit_for_kit(run.team.starter_kit_dir, now)
    debts = [(node.id, owed_by_node(node, request, before).outputs) for node in run.team.nodes]
    notes += [note for name, owed in debts for note in doubts(name, owed, before, now)]
    for step in (step for step in steps if step.kind == StepKind.PLAN_STEP and step.status != StepStatus.FAILED):
        started = only(await services.log.at(run.at("begin", step.thread_id)), ev.ThreadStarted)
        debts.append((step.agent_id, parse_all(started.owed)))
    for name, owed in debts:
        unmet = await asyncio.to_thread(shortfalls, owed, now, await services.snapshots.reader(now)) if owed else {}
        notes += [f"At the end of the run, what {name} owes is not all there: {gap}." for gap in unmet.values()]
    if any(node.owes_requested_files for node in run.team.nodes):
        changed, read = changed_paths(before, now)[:_MOST_FILES_READ], await services.snapshots.reader(now)
        # A file that was deleted or renamed on request, or made in another folder, is accounted for.
        known = {*before, *now, *map(posixpath.basename, now), *(owed.path for _, debt in debts for owed in debt)}
        absent = await asyncio.to_thread(unaccounted_for, request, known, map(read, changed))
        notes += [f"The request names {some_of(absent)}, which the workspace does not have."] if absent else []
    return notes
