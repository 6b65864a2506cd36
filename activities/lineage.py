"""What a follow-up takes over from its run, and what a fork does: steps, files and memories."""

from dataclasses import dataclass
from datetime import datetime

from ..ontology import events as ev
from ..ontology.errors import BadInput
from ..ontology.imports import DEFAULT_TEAM, only_a_transcript
from ..ontology.messages import Inheritance, StepEnd
from ..ontology.runs import ForkPoint, Lineage, RunOptions, RunRequest, StepKind, StepStatus, Usage
from ..store.database import Store
from ..store.log import Position, by_position, only
from .memory.keeping import inherit
from .services import PinnedRun, Services

# Questions belong to the run that asked them. A fork keeps what came of them, which is in its threads.
_NOT_COPIED = (ev.QuestionAsked, ev.Notice, ev.OperatorNotified, ev.CommandStarted)
_COPIED_FROM_THE_RUN = (ev.PlanWritten, ev.SteerQueued, ev.Assessed)


@dataclass(frozen=True)
class Cut:
    """Where a fork leaves its run."""

    lineage: Lineage
    seq: int
    moment: datetime
    snapshot: str
    inheritance: Inheritance

    def keeps(self, thread: str) -> bool:
        top_key = thread.partition(".")[0]
        plan_keys = (end.thread.partition(".")[0] for end in self.inheritance.plan_steps.values())
        return top_key in self.inheritance.finished or top_key in plan_keys


async def followed_up(store: Store, request: RunRequest) -> RunRequest:
    """A follow-up's request, with the team and the project of its run. An imported run has only its conversation."""
    taken: dict[str, object] = {"follow_up": (run_id := await store.runs.full_id(request.follow_up or ""))}
    if await store.runs.is_imported(run_id):
        taken |= {"template": request.template or DEFAULT_TEAM, "with_conversation": True}
    elif request.workspace:
        raise BadInput(f"A follow-up works in the workspace of run {run_id}, and takes no other.")
    else:
        source, project = await store.runs.started(run_id)
        carries = request.with_conversation or RunOptions.model_validate(source.options).with_conversation
        taken |= {
            "template": request.template or source.template,
            "project": project.name,
            "with_conversation": carries,
        }
    return request.model_copy(update=taken)


async def find_cut(store: Store, point: ForkPoint) -> Cut:
    log, run = store.log, await store.runs.get(point.run)
    if run.imported:
        raise only_a_transcript(run.id, "steps or files to fork")
    ended = {item.thread_id: item for item in await log.about(run.id, "step.finished")}
    # The last attempt at each of the run's own steps, with the events that began it.
    last = {step.thread_id.partition(".")[0]: step for step in run.steps if step.parent_thread_id is None}
    began = {key: await log.at(Position(run.id, step.thread_id, "begin")) for key, step in last.items()}
    stands = [key for key, step in last.items() if step.status in (StepStatus.COMPLETED, StepStatus.SKIPPED)]
    numbers = {key: only(began[key], ev.StepStarted).step_number for key in stands}
    if run.plan:
        numbers = {key: number for key, number in numbers.items() if last[key].kind == StepKind.PLAN_STEP}
    if not (chosen := [key for key, number in numbers.items() if number == point.after_step]):
        done = ", ".join(map(str, sorted(filter(None, set(numbers.values()))))) or "none"
        raise BadInput(f"Run {run.id} has not finished a step {point.after_step}. Its finished steps: {done}.")

    step = last[chosen[-1]]
    seq, iteration = ended[step.thread_id].seq, only(began[chosen[-1]], ev.ThreadStarted).iteration
    finished, plan_steps = {}, {}
    for key, kept in ((key, last[key]) for key in stands if ended[last[key].thread_id].seq <= seq):
        planned = only([ended[kept.thread_id].event], ev.StepFinished).planned
        end = StepEnd(thread=kept.thread_id, attempts=kept.attempt, status=kept.status, reason="", planned=planned)
        if kept.plan_step_number and only(began[key], ev.ThreadStarted).iteration == iteration:
            plan_steps[kept.plan_step_number] = end
        else:
            finished[key] = end
    moment = ended[step.thread_id].processed_at
    begun = [other.thread_id for other in run.steps if other.started_at < moment]
    in_flight = [thread for thread in begun if thread not in ended or ended[thread].seq > seq]
    replans = sum(kept.kind == StepKind.REPLANNING for key, kept in last.items() if key in finished)
    return Cut(
        Lineage(run=run.id, relation="fork", after_step=point.after_step, in_flight=in_flight),
        seq,
        moment,
        only(await log.at(Position(run.id, step.thread_id, "stopped")), ev.WorkspaceRecorded).snapshot,
        Inheritance(iteration=iteration, finished=finished, plan_steps=plan_steps, replans=replans),
    )


async def fork(services: Services, run: PinnedRun, point: ForkPoint) -> Inheritance:
    """Bring the files, the finished threads and the plan over. The fork pays for none of those threads."""
    log, snapshots = services.log, services.snapshots
    cut = await find_cut(services.store, point)
    if await log.at(run.at("forked")):
        return cut.inheritance
    await log.append(run.at("lineage"), ev.Descended(lineage=cut.lineage))
    async for batch in by_position(log.read(point.run)):
        head = batch[0]
        if head.seq > cut.seq:
            break
        if isinstance(head.event, ev.WorkspaceMoved):  # Its steers are no news to a fork.
            continue
        steer = head.event if isinstance(head.event, ev.SteerQueued) else None
        if steer and steer.steer_id.startswith(ev.FROM_THE_ENGINE) and not steer.is_a_teammates:
            continue  # Nor are the errors of a preview.
        wanted = cut.keeps(head.thread_id) if head.thread_id else isinstance(batch[-1].event, _COPIED_FROM_THE_RUN)
        events = [_free_of_charge(item.event) for item in batch if not isinstance(item.event, _NOT_COPIED)]
        if wanted and events:
            await log.append(run.at(head.position.removeprefix(f"{head.thread_id}/"), head.thread_id), *events)
    await inherit(services, run, point.run, cut.moment)
    async with snapshots.taken(run.project) as (_, now):
        if await log.at(run.at("forked")):  # This try stalled, and the run has since begun on the files.
            return cut.inheritance
        await snapshots.put_back(run.folder, await snapshots.manifest(cut.snapshot), now)
    _, source = await services.store.runs.started(point.run)
    assert source.id and run.project.id
    await services.store.knowledge.sources.copy(source.id, run.project.id, cut.moment)
    # What the fork made is counted from where its run began.
    start = only(await log.at(Position(point.run, None, "workspace")), ev.WorkspaceRecorded)
    await log.append(run.at("workspace"), ev.WorkspaceRecorded(snapshot=start.snapshot))
    await log.append(run.at("forked"), ev.WorkspaceRecorded(snapshot=cut.snapshot))
    return cut.inheritance


def _free_of_charge(event: ev.Event) -> ev.Event:
    return event.model_copy(update={"model_usage": Usage()}) if isinstance(event, ev.ModelRequestEnd) else event
