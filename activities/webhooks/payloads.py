"""What a webhook says: `data` for programs, and `text` for a chat that shows only that."""

import html
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.errors import LongshiftError
from ...ontology.operators import YES_OR_NO, Question
from ...store.database import Store
from ...store.webhooks import Claim
from ..models.narration import clipped

_LONGEST_QUOTE = 1500
_LONGEST_FIELD = 8000
_INVISIBLE = "\u200b"


def inert(text: str) -> str:
    """Text that an agent wrote must not mention anyone in a chat, or hide where a link leads."""
    printable = "".join(character for character in text if character.isprintable() or character in "\n\t")
    return html.escape(printable, quote=False).replace("@", f"@{_INVISIBLE}").replace("]", f"]{_INVISIBLE}")


async def payload(store: Store, claim: Claim, api_url: str) -> bytes:
    text, data = "This is a test from Longshift.", {}
    if claim.run_id and claim.seq:
        text, data = await _about_event(store, claim.run_id, claim.seq, api_url.rstrip("/"))
    return to_json({"type": claim.type, "timestamp": claim.created_at, "text": text, "mrkdwn": False, "data": data})


async def _about_event(store: Store, run_id: str, seq: int, api_url: str) -> tuple[str, dict[str, Any]]:
    found, logged = (
        await store.runs.row(run_id),
        [item async for item in store.log.read(run_id, after=seq - 1, until=seq)],
    )
    if not (found and logged):
        raise LongshiftError(f"Run {run_id} was deleted.")
    (run, project), event = found, logged[0].event
    name, link = f'"{one_line(run.title or run.id)}"', f"{api_url}/#/runs/{quote(run.id, safe='')}"
    match event:
        case ev.QuestionAsked() | ev.QuestionAnnounced() if question := await store.runs.question(event.question_id):
            link, reminder = f"{api_url}/#/inbox", event.reminder if isinstance(event, ev.QuestionAnnounced) else 0
            wish = "approval" if question.kind in YES_OR_NO else "an answer"
            headline = f"{'Reminder: ' * bool(reminder)}{question.agent_id or 'Longshift'} needs {wish} in {name}"
            quoted, facts = question.text, {"question": _as_asked(question), "reminder": reminder}
        case ev.QuestionAnswered():
            headline, quoted = f"{event.by} answered in {name}", event.text
            facts = {"questionId": event.question_id, "answer": _field(event.text), "by": event.by}
        case ev.OperatorNotified():
            headline, quoted = f"{event.agent_id} reports from {name}", event.text
            facts = {"agentId": event.agent_id, "message": _field(event.text)}
        case ev.PlanWritten():
            headline, quoted = f"{name} has a plan of {len(event.plan.steps)} steps", event.plan.goal
            facts = {"goal": _field(event.plan.goal), "totalSteps": len(event.plan.steps)}
        case ev.StepFinished() | ev.RunEnded():
            thread, noted = logged[0].thread_id, " with review notes" * bool(event.review_notes)
            headline = f"{f'Step {thread} of ' if thread else ''}{name} ended as {event.status}{noted}"
            quoted, notes = event.error or event.result, "\n".join(event.review_notes)
            facts = {"status": event.status, "result": _field(event.result), "error": _field(event.error)}
            facts |= {"reviewNotes": _field(notes)} | ({"threadId": thread} if thread else {})
        case _:
            raise LongshiftError(f"Run {run_id} was deleted.")
    text = inert(f"{headline}:\n{clipped(quoted, _LONGEST_QUOTE)}" if quoted else f"{headline}.")
    about = {"runId": run.id, "seq": seq, "title": run.title, "project": project and project.name, "url": link}
    return f"{text}\n{link}", about | facts


def _as_asked(question: Question) -> dict[str, Any]:
    """Without what changes later, so that every attempt says the same."""
    fields = question.model_dump(include={"id", "kind", "agent_id", "asked_at", "deadline", "default_answer"})
    return fields | {"text": _field(question.text)}


def _field(text: str | None) -> str | None:
    return clipped(text, _LONGEST_FIELD) if text else None
