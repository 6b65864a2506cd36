"""A session and its threads as the protocol shows them, worked out from the run."""

from datetime import UTC, datetime
from typing import Any

from .....composition.managed.sessions import Session
from .....ontology import events as ev
from .....ontology.dialogue import LEAD_THREAD
from .....ontology.runs import RunStatus, Step, Usage
from .....ontology.views import Run
from .....store.log import EventLog, Position, only
from .calls import Calls
from .projection import totals_of

STATUSES = {
    RunStatus.PENDING: "idle",
    RunStatus.IDLE: "idle",
    RunStatus.WAITING: "idle",
    RunStatus.RUNNING: "running",
    RunStatus.PAUSED: "rescheduling",
}


def _status(run: Run | None) -> str:
    """`longshift delete` can take a session's run away."""
    return STATUSES.get(run.status, "terminated") if run else "terminated"


async def _times(log: EventLog, session: Session, run: Run | None) -> tuple[float, float, datetime]:
    """The seconds that it has worked and existed, and when it last changed."""
    end = (run.finished_at if run else session.updated_at) or datetime.now(UTC)
    active_ms, changed = 0, max(session.updated_at, (run and run.finished_at) or session.updated_at)
    for item in await log.about(session.id, "standing", newest=1):
        active_ms = only([item.event], ev.Standing).active_ms_by(end, item.processed_at)
        changed = max(changed, item.processed_at)
    return active_ms / 1000, max(0, (end - session.created_at).total_seconds()), changed


async def _outcomes(log: EventLog, run: str) -> list[dict[str, Any]]:
    outcomes: dict[str, dict[str, Any]] = {}
    positions: dict[str, str] = {}
    for item in reversed(await log.about(run, "goal")):
        match event := item.event:
            case ev.GoalSet():
                fresh = {"iteration": 0, "result": "pending", "explanation": None, "completed_at": None}
                outcomes[event.goal_id] = {"outcome_id": event.goal_id, "description": event.text, **fresh}
                positions[event.goal_id] = f"heard{item.seq - item.part}"
            case ev.GradingStarted():
                outcomes[event.goal_id] |= {"result": "evaluating", "iteration": event.iteration}
            case ev.GoalGraded(result="needs_revision"):
                again = {"result": "running", "iteration": event.iteration + 1}
                outcomes[event.goal_id] |= {"explanation": event.explanation, **again}
            case ev.GoalGraded():
                done = {"result": event.result, "completed_at": item.processed_at}
                outcomes[event.goal_id] |= {"explanation": event.explanation, **done}
    for name, outcome in outcomes.items():
        if outcome["result"] == "pending" and await log.at(Position(run, LEAD_THREAD, positions[name])):
            outcome["result"] = "running"
    return [{"type": "outcome_evaluation", **outcome} for outcome in outcomes.values()]


async def session_view(log: EventLog, session: Session, run: Run | None) -> dict[str, Any]:
    active, duration, changed = await _times(log, session, run)
    return session.model_dump(mode="json", exclude={"cast"}) | {
        "type": "session",
        "agent": session.cast.shown(),
        "async_tools": {"type": "disabled"},
        "status": _status(run),
        "updated_at": changed,
        "outcome_evaluations": await _outcomes(log, session.id),
        "stats": {"active_seconds": active, "duration_seconds": duration},
        "usage": totals_of(run.usage if run else Usage(), active),
    }


def delegates_of(run: Run | None) -> list[Step]:
    return [step for step in (run.steps if run else ()) if step.thread_id != LEAD_THREAD]


def thread_status(run: Run | None, step: Step | None) -> str:
    """Without a step, the lead's. Delegates work one at a time, so an open one stands as its session does."""
    return "terminated" if step and step.finished_at else _status(run)


async def thread_view(
    log: EventLog, session: Session, calls: Calls, run: Run | None, step: Step | None
) -> dict[str, Any]:
    if step:
        duration = ((step.finished_at or datetime.now(UTC)) - step.started_at).total_seconds()
        active, changed = duration, step.finished_at or step.started_at
    else:
        active, duration, changed = await _times(log, session, run)
    thread = step.thread_id if step else LEAD_THREAD
    return {
        "id": calls.thread_id(thread),
        "type": "session_thread",
        "session_id": session.id,
        "agent": (session.cast.nodes[step.agent_id] if step else session.cast.lead).in_thread(),
        "parent_thread_id": step and calls.thread_id(step.parent_thread_id or LEAD_THREAD),
        "status": thread_status(run, step),
        "created_at": step.started_at if step else session.created_at,
        "updated_at": changed,
        "archived_at": session.archived_at,
        "stats": {"active_seconds": active, "duration_seconds": duration},
        "usage": totals_of(await log.usage_of(session.id, thread), active),
        "workflow_run_id": None,
    }
