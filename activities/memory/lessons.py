"""Which failures and steers are worth telling later runs of, and for how long."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.memory import fingerprint
from ...ontology.runs import StepStatus
from .story import Story, tidy

_MOST_OF_AN_ORIGIN = 10
_LONGEST_STEER = 600  # A longer one is a new brief.
_LONGEST_FAILURE = 500
_FAILURE_DAYS, _REMARK_DAYS, _RULE_DAYS = 30, 14, 180

_A_RULE = re.compile(r"\b(always|never|from now on|in (the )?future|next time|every time|as a rule)\b|^lesson:", re.I)
_FOR_THE_MOMENT = re.compile(r"\b(now|this (time|once|run|step)|today|for the moment|temporarily)\b", re.I)
_NO_GUIDANCE = re.compile(
    r"^\W*(please\W+)?(stop(?! \w+ing\b)|wait|continue|proceed|resume|(go|carry|move) (on|ahead)|keep going|hurry|skip"
    r"|retry|try again|finish|wrap|never ?mind|ignore (that|my)|looks good|thank(s| you))\b|\?\s*$|^\W*\w{1,6}\W*$",
    re.I,
)


@dataclass(frozen=True)
class Lesson:
    origin: Literal["gate", "steer"]
    agent_id: str | None
    content: str
    fingerprint: str
    relevance: float
    days: int  # Counted from when it was last seen.
    steer_id: str | None = None


def lesson_in(steer: ev.SteerQueued) -> Lesson | None:
    """A stated rule lasts. Other guidance fades soon, and what only moved this run along is no lesson."""
    text = steer.text.strip()
    if len(text) > _LONGEST_STEER:
        return None
    is_rule = bool(_A_RULE.search(text)) and not re.match(r"\W*never ?mind", text, re.I) and not text.endswith("?")
    if _FOR_THE_MOMENT.search(re.sub("from now on", "", text, flags=re.I)) or (
        not is_rule and _NO_GUIDANCE.search(text)
    ):
        return None
    content = f"An operator said: {tidy(text, _LONGEST_STEER)}"
    relevance, days = (1, _RULE_DAYS) if is_rule else (0.6, _REMARK_DAYS)
    return Lesson("steer", steer.agent_id, content, fingerprint(content), relevance, days, steer.steer_id)


def _failures(story: Story) -> Iterator[Lesson]:
    """Only what a gate found in the work. An outage, a timeout or a cancellation teaches an agent nothing."""

    def lesson(agent_id: str | None, finding: str, was_mended: bool) -> Lesson:
        finding = tidy(" ".join(finding.split()), _LONGEST_FAILURE)
        content = f'Work on "{one_line(story.request, 100)}" was sent back: {finding}'
        content += " A later try passed." * was_mended
        # The same fault comes with other timings, counts and line numbers.
        mark = fingerprint(re.sub(r"\b\d+", "0", finding))
        return Lesson("gate", agent_id, tidy(content, 2 * _LONGEST_FAILURE), mark, 0.8, _FAILURE_DAYS)

    attempts = list(story.attempts())
    mended = {step for step, _, ended in attempts if ended.status == StepStatus.COMPLETED}
    for step, agent_id, ended in attempts:
        if ended.error and ended.worth_retrying:
            yield lesson(agent_id, ended.error, step in mended)
    grades = story.every(ev.Assessed)
    for grade in grades:
        if grade.verdict == "failed":
            yield lesson(None, grade.objections, grades[-1].verdict == "passed")


def lessons_in(story: Story) -> list[Lesson]:
    failures = {(lesson.agent_id, lesson.fingerprint): lesson for lesson in _failures(story)}
    steers = list(filter(None, map(lesson_in, story.steers)))
    return [*list(failures.values())[-_MOST_OF_AN_ORIGIN:], *steers[-_MOST_OF_AN_ORIGIN:]]
