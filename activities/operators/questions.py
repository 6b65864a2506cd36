"""Asking a person. A question is an event, and so is its answer, of which the first stands."""

import hashlib
from pathlib import Path

from temporalio import activity

from ...composition.schema import QuestionPolicy
from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.dialogue import CallRef
from ...ontology.messages import Announcement, Asked
from ...ontology.operators import DENY, YES_OR_NO, Question, QuestionKind
from ...ontology.runs import RunStatus, Usage
from ...store.log import Position, first, only
from ..host_commands import run_on_host
from ..sandbox.lifecycle import let_sleep
from ..services import PinnedRun, Services

_ANNOUNCE_SECONDS = 30
_LONGEST_VARIABLE = 20_000
_NO_ANSWER = "The operator did not answer in time. Use your own judgement, and say what you assumed."


class Unanswered(Exception):
    """The activity cannot go on until a person answers. The workflow waits, then calls it again."""

    def __init__(self, question: Asked) -> None:
        self.question = question


def answer_position(run_id: str, question_id: str) -> Position:
    return Position(run_id, None, f"answer/{question_id}")


def _question_id(execution: str, key: str) -> str:
    return "q-" + hashlib.sha256(f"{execution}/{key}".encode()).hexdigest()[:10]


def call_question_id(execution: str, call: CallRef, about: str) -> str:
    """The question for a call's `approval` or `result`, whether or not it has been asked yet."""
    return _question_id(execution, f"{call.thread}/{call.tool_use_id}/{about}")


async def answer_to(
    services: Services,
    run: PinnedRun,
    at: Position,
    kind: QuestionKind,
    text: str,
    *,
    agent_id: str | None = None,
    workflow_id: str | None = None,
    deadline_seconds: int | None = None,
    default: str | None = None,
    spent: Usage | None = None,
) -> ev.QuestionAnswered:
    """The answer to the question at a position, which is asked if it has not been. Raises Unanswered."""
    question_id = _question_id(run.execution, at.key)
    if answered := first(await services.log.at(answer_position(run.id, question_id)), ev.QuestionAnswered):
        return answered
    policy = run.team.questions or QuestionPolicy()
    question = ev.QuestionAsked(
        question_id=question_id,
        kind=kind,
        text=text,
        agent_id=agent_id,
        workflow_id=workflow_id or run.id,
        remind_seconds=policy.remind_after_seconds or services.settings.remind_after_seconds,
        deadline_seconds=policy.deadline_seconds or deadline_seconds,
        default_answer=DENY if kind in YES_OR_NO else default or policy.default_answer,
        spent=spent,
    )
    question = only(await services.log.append(at, question, after_end=kind == "finishing"), ev.QuestionAsked)
    raise Unanswered(
        Asked(
            run=run.id,
            id=question_id,
            label=question.text[:15_000] if kind == "finishing" else one_line(question.text, 300),
            remind_seconds=question.remind_seconds,
            deadline_seconds=question.deadline_seconds,
        )
    )


class QuestionActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="IsAnswered")
    async def is_answered(self, asked: Asked) -> bool:
        return bool(await self._services.log.at(answer_position(asked.run, asked.id)))

    @activity.defn(name="AnswerByDefault")
    async def answer_by_default(self, asked: Asked) -> None:
        if (question := await self._services.store.runs.question(asked.id)) and not question.closed_at:
            answer = ev.QuestionAnswered(
                question_id=asked.id, text=question.default_answer or _NO_ANSWER, by="deadline"
            )
            await self._services.log.append(answer_position(asked.run, asked.id), answer, after_end=True)

    @activity.defn(name="Announce")
    async def announce(self, announcement: Announcement) -> None:
        """Logged first, so that a crash can lose an announcement but never repeat one."""
        services, asked = self._services, announcement.question
        question, command = await services.store.runs.question(asked.id), services.settings.announce_command
        if question is None or question.closed_at:
            return
        at = Position(asked.run, None, f"announce/{asked.id}/{announcement.reminder}")
        mine = ev.QuestionAnnounced(question_id=asked.id, reminder=announcement.reminder)
        is_first = (await services.log.append(at, mine, after_end=True))[0] is mine
        if (
            is_first
            and command
            and (failure := await _run(command, question, announcement.reminder, services.settings.home))
        ):
            notice = ev.Notice(text=f"The announce_command {failure}")
            await services.log.append(at._replace(name=f"{at.name}/failed"), notice, after_end=True)

    @activity.defn(name="ReleaseSandbox")
    async def release_sandbox(self, run_id: str) -> bool:
        """False while some other thread of the run is still at work."""
        services, run = self._services, await self._services.run(run_id)
        if not await services.log.at(run.at("sandbox")):
            return True
        runs = services.store.runs
        if is_idle := await runs.is_only_waiting(run_id) or await runs.status(run_id) == RunStatus.IDLE:
            await let_sleep(services, run)
        return is_idle


async def _run(command: str, question: Question, reminder: int, home: Path) -> str | None:
    told = {
        "QUESTION_ID": question.id,
        "QUESTION_KIND": question.kind,
        "QUESTION_TEXT": question.text[:_LONGEST_VARIABLE],
        "RUN_ID": question.run_id,
        "REMINDER": str(reminder),
    }
    variables = {f"LONGSHIFT_{name}": value for name, value in told.items()}
    return (await run_on_host(command, question.model_dump_json().encode(), _ANNOUNCE_SECONDS, home, variables)).failure
