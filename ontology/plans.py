"""Plans: what makes one sound, what each step owes, and which steps may start."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath
from typing import Literal

from pydantic import Field

from .base import Frozen, Public
from .errors import choices
from .obligations import Obligation

MAX_PLAN_STEPS = 500
TEXT_WRITERS = {"write_file", "edit_file", "run_command", "delegate", "spawn_subagents"}
WRITERS = {*TEXT_WRITERS, "download_pdf", "comfyui_image", "comfyui_restyle", "comfyui_video", "tts_render", "cut_film"}

Priority = Literal["High", "Medium", "Low"]
PRIORITIES: tuple[Priority, ...] = ("High", "Medium", "Low")
Progress = Literal["pending", "running", "completed", "failed", "skipped"]


class PlanStep(Public):
    step_number: int
    description: str
    assigned_agent_id: str
    depends_on: list[int] = Field(default_factory=list)
    required_tools: list[str] = Field(default_factory=list)
    required_outputs: list[str] | None = None
    check: str | None = None
    priority: Priority = "Medium"
    dropped: bool = False


class Plan(Public):
    goal: str
    steps: list[PlanStep]


class Outline(Frozen):
    """All that scheduling needs to know of a step."""

    number: int
    agent: str
    after: list[int]
    priority: int
    dropped: bool

    @classmethod
    def of(cls, step: PlanStep) -> "Outline":
        return cls(
            number=step.step_number,
            agent=step.assigned_agent_id,
            after=step.depends_on,
            priority=PRIORITIES.index(step.priority),
            dropped=step.dropped,
        )


def flaws(steps: Sequence[PlanStep], tools_by_agent: Mapping[str, Collection[str]]) -> Iterator[str]:
    """Why a plan cannot be run, in words for its planner."""
    if not 0 < len(steps) <= MAX_PLAN_STEPS:
        yield f"A plan needs 1 to {MAX_PLAN_STEPS} steps, and this has {'no steps' if not steps else len(steps)}."
        return
    for step in steps:
        at, agent = f"Step {step.step_number}", step.assigned_agent_id
        for other in step.depends_on:
            if not 1 <= other <= len(steps):
                yield f"{at} depends on step {other}, which does not exist. Steps are numbered from 1."
        if agent not in tools_by_agent:
            yield f"{at} names the unknown agent {agent!r}. The agents are: {', '.join(tools_by_agent)}."
            continue
        for tool in step.required_tools:
            if tool not in tools_by_agent[agent]:
                able = [name for name, tools in tools_by_agent.items() if tool in tools]
                yield f"{at} needs {tool}, which {agent} does not hold. {choices('', able) if able else 'Nobody does.'}"
        if step.required_outputs and not WRITERS & set(tools_by_agent[agent]):
            yield f"{at} owes files, but {agent} has no tool that writes."
        if step.check and "run_command" not in tools_by_agent[agent]:
            yield f"{at} has a check, but {agent} may not run commands."
    try:
        TopologicalSorter({step.step_number: step.depends_on for step in steps}).prepare()
    except CycleError as error:
        yield f"The dependencies form a cycle: {' -> '.join(map(str, error.args[1]))}."


def in_series(steps: Sequence[PlanStep]) -> list[PlanStep]:
    """Each step also depends on the one before it."""
    return [
        step.model_copy(update={"depends_on": sorted({*step.depends_on, *[step.step_number - 1] * (index > 0)})})
        for index, step in enumerate(steps)
    ]


def mentioned(outputs: Sequence[Obligation], description: str) -> list[Obligation]:
    """The outputs that a description speaks of: by file name or, failing any, by the words of the name."""
    text = description.lower()
    words = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", text)}

    def by_name(output: Obligation) -> bool:
        name = PurePosixPath(output.path).name.lower() + "/" * output.is_directory
        return bool(output.path and re.search(rf"(?<![\w.-]){re.escape(name)}", text))

    def by_words(output: Obligation) -> bool:
        own = re.findall(r"[^\W_]+", PurePosixPath(output.path).stem.lower())
        return bool(own) and all(word.removesuffix("s") in words for word in own)

    return list(filter(by_name, outputs)) or list(filter(by_words, outputs))


def owed_by_step(
    declared: Sequence[Obligation], node_owes: Sequence[Obligation], description: str, *, enforce: bool, only_step: bool
) -> list[Obligation]:
    paths, node_paths = ({obligation.path for obligation in owed} for owed in (declared, node_owes))
    if enforce and paths < node_paths:
        return list(node_owes)
    return list(declared) or mentioned(node_owes, description) or list(node_owes if only_step else ())


def startable(
    steps: Sequence[Outline], progress: Mapping[int, Progress], slot_of: Mapping[str, str], capacity: Mapping[str, int]
) -> list[Outline]:
    """The steps to start now: those whose own dependencies are done, by priority, while their slot has room."""
    state = {s.number: "skipped" if s.dropped else progress.get(s.number, "pending") for s in steps}
    load = Counter(slot_of[step.agent] for step in steps if progress.get(step.number) == "running")
    chosen = []
    for step in sorted(steps, key=lambda step: (step.priority, step.number)):
        ready = state[step.number] == "pending" and all(state[n] in ("completed", "skipped") for n in step.after)
        if ready and load[slot := slot_of[step.agent]] < capacity[slot]:
            load[slot] += 1
            chosen.append(step)
    return chosen
