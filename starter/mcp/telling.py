"""A run and its events, put briefly for a model."""

from ...activities.models.narration import clipped
from ...activities.tools.declaration import label
from ...ontology import events as ev
from ...ontology.content import one_line, text_of
from ...ontology.operators import YES_OR_NO, Question
from ...ontology.runs import RunStatus
from ...ontology.views import Run
from .results import LONGEST_TEXT, MOST_ITEMS, OpenQuestion, RunState

_LONGEST_NOTE = 2000
_MOST_QUESTIONS = 5


def in_a_line(item: ev.Logged) -> str | None:
    """Needs no earlier event, so a watcher can start anywhere."""
    words = _words(item.event)
    return words and one_line(f"[{item.thread_id}] {words}" if item.thread_id else words, 200)


def _words(event: ev.Event) -> str | None:
    match event:
        case ev.ThreadStarted():
            return f"{event.agent.id} starts" + f", and owes {', '.join(event.owed)}" * bool(event.owed)
        case ev.AgentMessage():
            return f"says: {text_of(event.content)}"
        case ev.ToolUse():
            return label(event.name, event.input)
        case ev.ToolResult(is_error=True):
            return f"the call failed: {text_of(event.content)}"
        case ev.StepFinished():
            return f"step {event.status.lower()}. {event.error or ' '.join(event.review_notes)}"
        case ev.PlanWritten():
            return f"the plan has {len(event.plan.steps)} steps"
        case ev.QuestionAsked():
            return f"asks ({event.question_id}): {event.text}"
        case ev.QuestionAnswered():
            return f"{event.by} answered {event.question_id}: {event.text}"
        case ev.SteerDelivered():
            return f"steered: {event.text}"
        case ev.OperatorNotified():
            return f"reports: {event.text}"
        case ev.Notice():
            return event.text
        case ev.RunEnded():
            return f"the run ended: {event.status}"
    return None


def state_of(run: Run, questions: list[Question], *, is_stalled: bool, may_approve: bool) -> RunState:
    shown = [OpenQuestion(id=q.id, kind=q.kind, text=clipped(q.text, _LONGEST_NOTE)) for q in questions]
    return RunState.model_validate(
        dict(run)
        | {
            "next": _next(run, questions, is_stalled, may_approve),
            "tokens": run.usage.input_tokens + run.usage.output_tokens,
            "cost_usd": run.usage.cost_usd,
            "questions": shown[:_MOST_QUESTIONS],
            "result": run.result and clipped(run.result, LONGEST_TEXT // 2),
            "error": run.error and clipped(run.error, _LONGEST_NOTE),
            "review_notes": run.review_notes and clipped(run.review_notes, _LONGEST_NOTE),
            "files": run.files[:MOST_ITEMS],
            "files_left_out": max(0, len(run.files) - MOST_ITEMS),
        }
    )


def _next(run: Run, questions: list[Question], is_stalled: bool, may_approve: bool) -> str:
    if questions and questions[0].kind in YES_OR_NO and not may_approve:
        return f"Show the user the question. They can run `longshift approve {questions[0].id}`, or you can deny it."
    if questions:
        return "Call answer_question, then watch_run."
    if run.status.is_final:
        return "The run has ended. read_run gives its whole result, its files and its diff."
    if run.status == RunStatus.PAUSED:
        return "The run is paused until control_run resumes it."
    if run.status == RunStatus.IDLE:
        return "This session waits for a message. read_run gives its last answer, and steer_run sends it another."
    if is_stalled:
        return "Longshift's stack is stopped. control_run with resume starts it, and every open run goes on."
    return "Call watch_run."
