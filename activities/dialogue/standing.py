"""Putting on record where a conversation stands, and what it waits for."""

from datetime import UTC, datetime

from ...ontology import events as ev
from ...ontology.dialogue import CallRef, Stance
from ...ontology.messages import SetStatus
from ...ontology.operators import APPROVE
from ...ontology.runs import RunStatus, Usage
from ...store.log import Position, first, only
from ..operators.questions import answer_position, call_question_id
from ..operators.steering import budget_of
from ..services import PinnedRun, Services


async def record_standing(services: Services, change: SetStatus, at: Position) -> None:
    """Logs nothing unless a client could tell the difference."""
    run = await services.run(change.run)
    stance, awaited = await _stance(services, run, change)
    active_ms = 0
    for item in await services.log.about(run.id, "standing", newest=1):
        last = only([item.event], ev.Standing)
        if (last.stance, last.awaited) == (stance, awaited):
            return
        active_ms = last.active_ms_by(datetime.now(UTC), item.processed_at)
    budget, _ = await budget_of(services, run)
    usage = Usage.model_validate(dict((await services.store.runs.get(run.id)).usage))
    standing = ev.Standing(
        stance=stance, awaited=awaited, usage=usage, budget_usd=budget and budget.usd, active_ms=active_ms
    )
    await services.log.append(
        at, ev.RunRunning() if stance == "running" else ev.RunIdle(status=change.status), standing
    )


async def _stance(services: Services, run: PinnedRun, change: SetStatus) -> tuple[Stance, list[CallRef]]:
    if change.status == RunStatus.IDLE:
        return change.stance or "end_turn", []
    if change.status != RunStatus.WAITING:
        return "paused" if change.status == RunStatus.PAUSED else "running", []
    questions = await services.store.runs.questions(run_id=run.id)
    if any(question.kind == "budget" for question in questions):
        return "budget_reached", []
    awaited = [call for thread in change.waiting for call in await _awaited(services, run, thread)]
    # A thread whose own question is answered is on its way, whatever its later calls will need.
    return ("requires_action", awaited) if questions else ("running", [])


async def _awaited(services: Services, run: PinnedRun, thread: str) -> list[CallRef]:
    """All calls of the thread's last reply that need its client, though they are asked about one at a time."""
    transcript, awaited = await services.transcript(run, thread), []
    agent = transcript.agent

    async def answer(call: CallRef, about: str) -> ev.QuestionAnswered | None:
        at = answer_position(run.id, call_question_id(run.execution, call, about))
        return first(await services.log.at(at), ev.QuestionAnswered)

    for exchange in transcript.exchanges[-1:]:
        for call in exchange.calls:
            if call.fault or call.tool_use_id in exchange.results or call.name not in agent.tools:
                continue
            ref = CallRef(thread=thread, tool_use_id=call.tool_use_id)
            if call.name in agent.restricted:
                if not (approval := await answer(ref, "approval")):
                    awaited.append(ref)
                if not (approval and approval.text == APPROVE):
                    continue
            if call.name in agent.client_tools and not await answer(ref, "result"):
                awaited.append(ref)
    return awaited
