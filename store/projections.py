"""Keeps the rows of runs and steps equal to what their events say. Usage is summed by the append itself."""

import json
from datetime import datetime
from typing import Any

from ..ontology import events as ev

_PROJECTED = ev.RunRunning | ev.RunIdle | ev.RunEnded | ev.SandboxStarted | ev.StepStarted | ev.StepFinished


def changes_rows(event: ev.Event) -> bool:
    return isinstance(event, _PROJECTED)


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

    this_run, this_step = {"id": run}, {"run_id": run, "thread_id": thread}
    match event:
        case ev.RunRunning() | ev.RunIdle():
            await update("build_runs", this_run, status=event.status)
        case ev.SandboxStarted():
            await update("build_runs", this_run, sandbox=event.backend)
        case ev.RunEnded():
            await update(
                "build_runs",
                this_run,
                status=event.status,
                result=event.result,
                error=event.error,
                review_notes="\n".join(event.review_notes) or None,
                files=json.dumps([file.model_dump() for file in event.files]),
                finished_at=at,
                sealed_slot=None,
            )
        case ev.StepStarted():
            await update("build_runs", this_run, current_step=event.step_number)
            await connection.execute(
                "INSERT INTO build_steps (run_id, thread_id, seq, agent_id, step_number, attempt, started_at,"
                " status, absence) VALUES ($1, $2, $3, $4, $5, $6, $7, 'Running', 'None')",
                *(run, thread, seq, event.agent_id, event.step_number, event.attempt, at),
            )
        case ev.StepFinished():
            await update(
                "build_steps", this_step, status=event.status, absence=event.absence, error=event.error, finished_at=at
            )
