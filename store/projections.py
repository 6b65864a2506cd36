"""Keeps the rows of runs and steps equal to what their events say, and queues webhooks. The append sums usage."""

import json
from datetime import datetime, timedelta
from typing import Any

from ..ontology import events as ev
from ..ontology.runs import RunStatus, StepKind
from ..ontology.webhooks import topic_of
from .endings import CHANNEL
from .webhooks import enqueue

_PROJECTED = (
    ev.RunRunning
    | ev.RunIdle
    | ev.RunEnded
    | ev.LeaseChanged
    | ev.SandboxStarted
    | ev.StepStarted
    | ev.StepFinished
    | ev.PlanWritten
    | ev.Assessed
    | ev.SteerQueued
    | ev.QuestionAsked
    | ev.QuestionAnswered
    | ev.Descended
)
LONGEST_STEP_RESULT = 2000
_END = f"""
WITH run AS (
    UPDATE build_runs
    SET finished_at = $2, status = $3::text, result = $4, error = $5, review_notes = $6, files = $7,
        current_step = CASE WHEN $3::text = '{RunStatus.COMPLETED}' THEN total_steps ELSE current_step END,
        waiting_for = NULL, sealed_slot = NULL, recording = NULL
    WHERE id = $1
), unanswered AS (
    UPDATE questions SET closed_at = $2 WHERE run_id = $1 AND closed_at IS NULL
)
SELECT pg_notify('{CHANNEL}', $1)
"""


def changes_rows(event: ev.Event) -> bool:
    return isinstance(event, _PROJECTED) or topic_of(event) is not None


def storable(text: str | None) -> str | None:
    """A text column cannot hold NUL. The log keeps the original."""
    return text and text.replace("\x00", "\ufffd")


async def project(connection: Any, run: str, thread: str | None, seq: int, at: datetime, event: ev.Event) -> None:
    async def update(table: str, where: dict[str, Any], **values: Any) -> None:
        terms = [f"{name} = ${number}" for number, name in enumerate([*values, *where], 1)]
        await connection.execute(
            f"UPDATE {table} SET {', '.join(terms[: len(values)])} WHERE {' AND '.join(terms[len(values) :])}",
            *(storable(value) if isinstance(value, str) else value for value in values.values()),
            *where.values(),
        )

    if topic := topic_of(event):
        await enqueue(connection, run, seq, topic, at)
    this_run, this_step = {"id": run}, {"run_id": run, "thread_id": thread}
    match event:
        case ev.RunRunning() | ev.RunIdle():
            await update("build_runs", this_run, status=event.status)
        case ev.LeaseChanged():
            await update("build_runs", this_run, waiting_for=event.text if event.state == "waiting" else None)
        case ev.SandboxStarted():
            await update("build_runs", this_run, sandbox=event.backend)
        case ev.RunEnded():
            texts = map(storable, (event.result, event.error, "\n".join(event.review_notes) or None))
            files = json.dumps([file.model_dump() for file in event.files])
            await connection.execute(_END, run, at, event.status, *texts, files)
        case ev.Descended():
            await update("build_runs", this_run, lineage=event.lineage.model_dump_json())
        case ev.SteerQueued():
            await connection.execute("UPDATE build_runs SET steers = steers + 1 WHERE id = $1", run)
        case ev.QuestionAsked():
            deadline = at + timedelta(seconds=event.deadline_seconds) if event.deadline_seconds else None
            await connection.execute(
                "INSERT INTO questions (id, run_id, thread_id, kind, text, agent_id, workflow_id, asked_at, deadline,"
                " default_answer) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                *(event.question_id, run, thread, event.kind, storable(event.text), event.agent_id),
                *(event.workflow_id, at, deadline, storable(event.default_answer)),
            )
            # A conversation's client may have answered a moment ago.
            early = "SELECT body FROM events WHERE run_id = $1 AND position = $2"
            if body := await connection.fetchval(early, run, f"answer/{event.question_id}"):
                await update("questions", {"id": event.question_id}, answer=json.loads(body)["text"], closed_at=at)
        case ev.QuestionAnswered():
            await update("questions", {"id": event.question_id}, answer=event.text, closed_at=at)
        case ev.PlanWritten():
            since = {"plan_seq": seq} if event.type == "plan.created" else {}
            await update(
                "build_runs", this_run, plan=event.plan.model_dump_json(), total_steps=len(event.plan.steps), **since
            )
        case ev.Assessed(type="span.outcome_evaluation_end"):
            await update("build_runs", this_run, outcome_score=event.score)
        case ev.StepStarted():
            if event.step_number:
                await update("build_runs", this_run, current_step=event.step_number)
            plan_step = event.step_number if event.kind == StepKind.PLAN_STEP else None
            await connection.execute(
                "INSERT INTO build_steps (run_id, thread_id, seq, agent_id, kind, parent_thread_id, attempt,"
                " plan_step_number, started_at, status, absence)"
                " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'Running', 'None')",
                *(run, thread, seq, event.agent_id, event.kind, event.parent_thread_id, event.attempt, plan_step, at),
            )
        case ev.StepFinished():
            await update(
                "build_steps",
                this_step,
                status=event.status,
                verification_status=event.verification_status,
                absence=event.absence,
                result=event.result and event.result[:LONGEST_STEP_RESULT],
                error=event.error,
                finished_at=at,
            )
