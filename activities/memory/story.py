"""What a run's log says about its course, and the summary that follows from that with no model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ...ontology import events as ev
from ...ontology.content import one_line, text_of
from ...ontology.files import printable
from ...ontology.memory import LONGEST_DECISION, MOST_DECISIONS
from ...store.log import EventLog
from ...store.projections import storable
from ..models.narration import clipped

_LONGEST_REMARK = 2000
_MOST_FILES_NAMED = 20
_TELLING = (
    *("user.steer_queued", "user.steer_delivered", "question.asked", "question.answered"),
    *("plan.created", "plan.updated", "step.started", "step.finished", "span.outcome_evaluation_end"),
)

E = TypeVar("E")


def tidy(text: str, limit: int) -> str:
    """Fit for a text column, and about this long at most."""
    return storable(printable(clipped(text.strip(), limit))) or ""


def as_decisions(said: Sequence[str]) -> list[str]:
    """The latest, each once."""
    lines = (tidy(one_line(text, LONGEST_DECISION), LONGEST_DECISION) for text in said)
    return list(dict.fromkeys(filter(None, lines)))[-MOST_DECISIONS:]


@dataclass(frozen=True)
class Story:
    logged: Sequence[ev.Logged]
    ending: ev.RunEnded

    @classmethod
    async def read(cls, log: EventLog, run: str, ending: ev.RunEnded) -> "Story":
        return cls(await log.selected(run, _TELLING, "request"), ending)

    def every(self, kind: type[E]) -> list[E]:
        return [item.event for item in self.logged if isinstance(item.event, kind)]

    @property
    def request(self) -> str:
        return "".join(text_of(message.content) for message in self.every(ev.UserMessage))

    @property
    def steers(self) -> list[ev.SteerQueued]:
        """Those that an operator sent and an agent heard."""
        heard = {steer.steer_id for steer in self.every(ev.SteerDelivered)}
        sent = (steer for steer in self.every(ev.SteerQueued) if not steer.steer_id.startswith(ev.FROM_THE_ENGINE))
        return [steer for steer in sent if steer.steer_id in heard]

    def attempts(self) -> Iterator[tuple[str, str, ev.StepFinished]]:
        """Each one's step, its agent and how it ended."""
        agents = {item.thread_id: item.event.agent_id for item in self.logged if isinstance(item.event, ev.StepStarted)}
        for item in self.logged:
            if isinstance(item.event, ev.StepFinished) and item.thread_id in agents:
                yield item.step_key, agents[item.thread_id], item.event

    def summary(self) -> str:
        ending = self.ending
        lines = [
            f"Asked: {tidy(self.request, _LONGEST_REMARK)}",
            f"{ending.status}: {tidy(ending.result or ending.error or '', _LONGEST_REMARK)}".strip(),
        ]
        if files := [f"{file.path} ({file.change})" for file in ending.files]:
            more = f" and {len(files) - _MOST_FILES_NAMED} more" * (len(files) > _MOST_FILES_NAMED)
            lines.append(f"Files: {tidy(', '.join(files[:_MOST_FILES_NAMED]), _LONGEST_REMARK // 2)}{more}")
        if ending.review_notes:
            lines.append(f"To review: {tidy(' '.join(ending.review_notes), _LONGEST_REMARK // 2)}")
        return "\n".join(lines)

    def decisions(self, lessons: Mapping[str, int]) -> list[str]:
        """A steer that became a lesson is only referred to, so that editing or forgetting the lesson is enough."""
        said = []
        for written in self.every(ev.PlanWritten)[-1:]:
            kept = [step for step in written.plan.steps if not step.dropped]
            steps = "; ".join(f"{step.assigned_agent_id}: {one_line(step.description)}" for step in kept)
            said.append(f"The plan: {one_line(written.plan.goal)} ({steps})")
        for steer in self.steers:
            lesson = lessons.get(steer.steer_id)
            said.append(f"The operator steered: {f'see lesson {lesson}.' if lesson else steer.text}")
        asked = {question.question_id: question.text for question in self.every(ev.QuestionAsked)}
        for answer in self.every(ev.QuestionAnswered):
            said.append(f'To "{one_line(asked.get(answer.question_id, ""), 200)}", {answer.by} answered: {answer.text}')
        return as_decisions(said)
