"""What the log's events are in AG-UI. It is a function of the log alone, so any server can take a stream up again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple, Self

from ag_ui import core as ag

from ....ontology import events as ev
from ....ontology.content import text_of
from ....ontology.operators import YES_OR_NO
from ....ontology.runs import RunStatus, RunUsage, StepKind, StepStatus, Usage
from .messages import Said, said_in_log, whole_message

Item = ag.BaseEvent | Said

_BOOKKEEPING = (
    *(ev.QuestionAnnounced, ev.AnswerReceived, ev.WorkspaceRecorded, ev.ToolStarted, ev.ThreadStopped),
    *(ev.ExchangeCarried, ev.EntryKept, ev.RenderQueued, ev.RenderCalledOff),
)
_CALL = re.compile(r"c\d{8,}(?=/)")


class Thread(NamedTuple):
    id: str
    agent: str
    plan_step: int | None = None
    parent: str | None = None
    parent_call: str | None = None
    has_spoken: bool = False  # Its last reply was text alone.

    @property
    def step_name(self) -> str:
        return f"{self.agent} {self.id}"


@dataclass
class Scene:
    """Where a run stands after some of its events. Its dictionaries are replaced, never changed, so a copy is cheap."""

    threads: dict[str, Thread] = field(default_factory=dict)
    questions: dict[str, ag.Interrupt] = field(default_factory=dict)
    status: RunStatus = RunStatus.PENDING
    plan: dict[str, Any] | None = None
    progress: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    ending: ev.RunEnded | None = None

    def copy(self) -> Self:
        return replace(self)

    @property
    def state(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "plan": self.plan,
            "progress": self.progress,
            "questions": {id: asked.model_dump(by_alias=True) for id, asked in self.questions.items()},
            "usage": RunUsage(**dict(self.usage)).model_dump(),
        }

    @property
    def is_waiting(self) -> bool:
        """Whether nothing more can happen until a person answers."""
        asking = {self._asker(question) for question in self.questions.values()}
        parents = {thread.parent for thread in self.threads.values()}
        return bool(asking) and (None in asking or self.threads.keys() <= asking | parents)

    def agent_of(self, thread: str | None) -> str | None:
        return self.threads[thread].agent if thread in self.threads else None

    def owner_of(self, thread: str | None) -> str | None:
        """A thread that another one started is a subagent, and its events say so."""
        return thread if thread in self.threads and self.threads[thread].parent else None

    def take(self, batch: list[ev.Logged]) -> tuple[list[Item], list[Item]]:
        """Move on by one append. Returns what happened, and apart from that the change of state, if any."""
        before = self.state
        happened = [told for item in batch for told in self._tell(item)]
        changes = list(_patch(before, self.state, ""))
        return happened, [ag.StateDeltaEvent.model_validate({"delta": changes})] if changes else []

    def opening(self) -> list[ag.BaseEvent]:
        """What follows `RUN_STARTED`, for a client that comes in here."""
        return [ag.StateSnapshotEvent(snapshot=self.state), *map(self._started, self.threads.values())]

    def closing(self, thread_id: str, run_id: str) -> list[ag.BaseEvent]:
        """The end of an AG-UI run: for good, or until the open questions are answered."""
        ending, events = self.ending, list[ag.BaseEvent]()
        if ending and ending.status == RunStatus.FAILED:
            return [ag.RunErrorEvent(message=ending.error or "The run failed.", code=ending.status)]
        for thread in reversed(self.threads.values()):
            own = [id for id, question in self.questions.items() if self._asker(question) == thread.id]
            outcome = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own)
            suspended = ag.SubagentFinishedEvent(subagent_run_id=thread.id, outcome=outcome)
            events.append(suspended if thread.parent else ag.StepFinishedEvent(step_name=thread.step_name))
        if not ending:
            result, outcome = None, ag.RunFinishedInterruptOutcome(interrupts=list(self.questions.values()))
        elif ending.status == RunStatus.CANCELLED:
            result, outcome = None, ag.RunFinishedCancelledOutcome()
        else:
            result = {"status": ending.status, "result": ending.result, "reviewNotes": ending.review_notes}
            outcome = ag.RunFinishedSuccessOutcome()
        return [*events, ag.RunFinishedEvent(thread_id=thread_id, run_id=run_id, result=result, outcome=outcome)]

    def _tell(self, item: ev.Logged) -> list[Item]:
        thread, owner = item.thread_id or "", self.owner_of(item.thread_id)
        if said := said_in_log(item):
            if thread in self.threads:
                self._put(self.threads[thread]._replace(has_spoken=isinstance(item.event, ev.AgentMessage)))
            return [said]
        match event := item.event:
            case ev.UserMessage() if not (thread and (item.part or owner)):  # A task is logged with its thread's start.
                return [*whole_message(item.position, "user", text_of(event.content))]
            case ev.SteerQueued(is_a_teammates=False):
                return [*whole_message(f"steer/{event.steer_id}", "user", event.text)]
            case ev.StepStarted():
                number = event.step_number if event.kind == StepKind.PLAN_STEP else None
                self._put(Thread(thread, event.agent_id, number, event.parent_thread_id))
                self._mark(number, "running")
                return []
            case ev.ThreadStarted():
                self._put(self.threads[thread]._replace(parent_call=event.parent_tool_use_id))
                return [self._started(self.threads[thread])]
            case ev.StepFinished() if thread in self.threads:
                return self._finished(self.threads[thread], event)
            case ev.ToolResult():
                call = f"{thread}/{event.tool_use_id}"
                self.questions = {id: asked for id, asked in self.questions.items() if asked.tool_call_id != call}
                return [
                    ag.ToolCallResultEvent(
                        message_id=f"{call}/result",
                        tool_call_id=call,
                        content=text_of(event.content),
                        role="tool",
                        subagent_run_id=owner,
                        metadata={"isError": True} if event.is_error else None,
                    )
                ]
            case ev.PlanWritten():
                self.plan = event.plan.model_dump(mode="json")
                self.progress = self.progress if event.type == "plan.updated" else {}
                return []
            case ev.ModelRequestEnd():
                self.usage += event.model_usage
                return []
            case ev.RunRunning() | ev.RunIdle():
                self.status = event.status
                return []
            case ev.RunEnded():
                self.status, self.ending, self.questions = event.status, event, {}
                return []
            case ev.QuestionAsked():
                self.questions = self.questions | {event.question_id: _interrupt(item, event, owner)}
            case ev.QuestionAnswered():
                self.questions = {id: asked for id, asked in self.questions.items() if id != event.question_id}
        if isinstance(event, _BOOKKEEPING):
            return []
        return [ag.CustomEvent(name=event.type, value=item.flat(), subagent_run_id=owner)]

    def _started(self, thread: Thread) -> ag.BaseEvent:
        if not thread.parent:
            about = {"agentId": thread.agent, "threadId": thread.id, "planStep": thread.plan_step}
            return ag.StepStartedEvent(step_name=thread.step_name, metadata=about)
        return ag.SubagentStartedEvent(
            subagent_run_id=thread.id,
            name=thread.agent,
            parent_subagent_run_id=self.owner_of(thread.parent),
            parent_tool_call_id=thread.parent_call and f"{thread.parent}/{thread.parent_call}",
        )

    def _finished(self, thread: Thread, step: ev.StepFinished) -> list[Item]:
        self.threads = {id: other for id, other in self.threads.items() if other is not thread}
        self.questions = {id: asked for id, asked in self.questions.items() if self._asker(asked) != thread.id}
        self._mark(thread.plan_step, step.status.lower())
        if thread.parent and step.status == StepStatus.FAILED:
            return [ag.SubagentErrorEvent(subagent_run_id=thread.id, message=step.error or "The step failed.")]
        if thread.parent:
            outcome = ag.SubagentFinishedSuccessOutcome()
            return [ag.SubagentFinishedEvent(subagent_run_id=thread.id, result=step.result, outcome=outcome)]
        # An answer that was given through the `reply` tool would otherwise be seen only as a call.
        unsaid = step.result if not thread.has_spoken else None
        answer = whole_message(f"{thread.id}/result", "assistant", unsaid, thread.agent) if unsaid else []
        verdict = {"status": step.status, "error": step.error, "reviewNotes": step.review_notes}
        return [*answer, ag.StepFinishedEvent(step_name=thread.step_name, metadata=verdict)]

    def _put(self, thread: Thread) -> None:
        self.threads = self.threads | {thread.id: thread}

    def _mark(self, plan_step: int | None, progress: str) -> None:
        if plan_step:
            self.progress = self.progress | {str(plan_step): progress}

    @staticmethod
    def _asker(question: ag.Interrupt) -> str | None:
        """None if the whole run asks, as for its budget."""
        return (question.metadata or {}).get("threadId")


def _interrupt(item: ev.Logged, asked: ev.QuestionAsked, owner: str | None) -> ag.Interrupt:
    is_yes_or_no, seconds = asked.kind in YES_OR_NO, asked.deadline_seconds
    return ag.Interrupt(
        id=asked.question_id,
        reason="confirmation" if is_yes_or_no else "input_required",
        message=asked.text,
        tool_call_id=f"{item.thread_id}/{call[0]}" if (call := _CALL.search(item.position)) else None,
        response_schema={"type": "boolean" if is_yes_or_no else "string"},
        expires_at=(item.processed_at + timedelta(seconds=seconds)).isoformat() if seconds else None,
        subagent_run_id=owner,
        metadata={"kind": asked.kind, "agentId": asked.agent_id, "threadId": item.thread_id},
    )


def _patch(old: dict[str, Any], new: dict[str, Any], path: str) -> Iterator[dict[str, Any]]:
    """A JSON Patch. No key of the state needs escaping."""
    for key in old:
        if key not in new:
            yield {"op": "remove", "path": f"{path}/{key}"}
    for key, value in new.items():
        if key in old and value == old[key]:
            continue
        if key in ("progress", "questions"):
            yield from _patch(old[key], value, f"{path}/{key}")
        else:
            yield {"op": "add", "path": f"{path}/{key}", "value": value}
