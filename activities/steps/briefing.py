"""The task that an agent is given at the start of an attempt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...composition.containers import ENGINE_SOURCE
from ...composition.schema import TeamNode
from ...ontology import events as ev
from ...ontology.files import MOUNT
from ...ontology.runs import StepKind
from ..models.narration import clipped
from ..sandbox.stations import Station
from ..tools.declaration import Tool
from .guidance import Skill
from .owing import Debt

_MOST_FILES_NAMED = 30

_PARTS = {
    StepKind.PLANNING: "The plan's steps and their agents are fixed, as below. Call create_plan with the same agents "
    "in the same order, and describe each step for this request.",
    StepKind.REPLANNING: "A step of your plan failed, and will run again. If it needs other words, another agent or "
    "steps before it, call update_plan. Then reply.",
    StepKind.DISCUSSION: "Give your own view. Answer the others by name where you differ, and add what is missing.",
    StepKind.SYNTHESIS: "Your team has finished. Bring its work together into the final answer, and say plainly what "
    "is unfinished or in dispute.",
}


def surroundings(station: Station, agent: ev.Agent, started: ev.SandboxStarted | None) -> Iterator[str]:
    """What an agent would otherwise have to find out by trying."""
    team, rules, runs_commands = station.team, station.rules([]), "run_command" in agent.tools
    if runs_commands and (rules.is_closed or not (started and started.network)):
        yield "Commands have no network."
    elif rules.allowlists and not rules.is_closed and (runs_commands or "web_fetch" in agent.tools):
        yield f"The network reaches only: {', '.join(rules.allowlists[-1][:_MOST_FILES_NAMED])}."
    for mount in (*(team.mounted_paths or ()), *station.own.private_mounts):
        yield f"{mount.container_path} is mounted{', read-only' * mount.read_only}."
    if (shared := team.shared_workspace) and shared.enabled:
        yield f"The team shares {shared.mount_path}{', which you can only read' * station.only_reads_shared}."
    if team.mount_aetherium_source:
        yield f"Longshift's own source is in {ENGINE_SOURCE}."
    if runs_commands and not station.own.share_workspace:
        yield f"Your commands have a {MOUNT} of their own. Only what you save with your file tools is delivered."
    if runs_commands and (ports := [*(team.container_ports or ()), *(team.exposed_ports or ())]):
        yield f"The operator can reach what you serve on these ports: {', '.join(ports)}."


@dataclass(frozen=True)
class Handover:
    """What an earlier step left."""

    agent: str
    ended: ev.StepFinished


@dataclass(frozen=True)
class Briefing:
    request: str
    agent: ev.Agent
    node: TeamNode | None
    kind: StepKind
    debt: Debt
    task: str | None  # The agent's own piece of the request.
    plan: str | None
    colleagues: Sequence[str]
    handovers: Sequence[Handover]
    remembered: Sequence[str]
    project_notes: str | None
    skills: Mapping[str, Skill]
    requestable: Sequence[Tool]
    surroundings: Sequence[str]
    objections: str | None  # The grader's, to the last iteration.
    last_failure: str | None

    def __str__(self) -> str:
        return "\n\n".join(self._paragraphs())

    def _paragraphs(self) -> Iterator[str]:
        agent, request = self.agent, self.request.strip()
        if not request:  # A conversation has no one request.
            yield from filter(None, [self.task])
        elif self.task:
            yield self.task
            whole = clipped(request, agent.context_window)
            yield f"That is your part of this larger request, and others do the rest: {whole}"
        else:
            yield f"The team was asked: {request}" if self.handovers else request
        yield from self.remembered
        if self.project_notes:
            yield f"The project's notes say:\n{clipped(self.project_notes, agent.context_window // 2)}"
        yield from map(self._report, self.handovers)
        yield from filter(None, [_PARTS.get(self.kind), self.plan])
        if self.colleagues:
            yield "\n".join(["You can give work to these agents, by their ids:", *self.colleagues])
        if self.debt.outputs:
            yield f"You must deliver: {'; '.join(obligation.in_words() for obligation in self.debt.outputs)}."
        if self.debt.check:
            yield f"When you are done, this command must succeed: {self.debt.check}"
        if self.node and self.node.requires_evidence:
            yield "Look your sources up and write down their addresses. Cite only what a search or fetch returned."
        elif self.node and self.node.cites_team_sources:
            yield "Cite only addresses that your team found, exactly as they wrote them."
        if self.skills:
            listed = (f"- {name}: {skill.description}" for name, skill in self.skills.items())
            yield clipped("\n".join(["Skills that load_skill can give you:", *listed]), agent.context_window // 2)
        if self.requestable:
            calls = (f"{tool.name}({', '.join(tool.schema['properties'])})" for tool in self.requestable)
            yield f"If you cannot do without one, you may also ask for these tools by calling them: {', '.join(calls)}."
        if self.surroundings:
            yield " ".join(self.surroundings)
        if self.objections:
            yield f"The team has done this once, and its files are in the workspace. A grader found: {self.objections}"
        if self.last_failure:
            yield f"An earlier attempt was not accepted: {self.last_failure} Its files are still in the workspace."

    def _report(self, handover: Handover) -> str:
        ended = handover.ended
        files = ", ".join(ended.files[:_MOST_FILES_NAMED]) + ", …" * (len(ended.files) > _MOST_FILES_NAMED)
        # Together the reports get a quarter of the window, at about four characters a token.
        room = max(40, self.agent.context_window // len(self.handovers))
        changed = f"changed {clipped(files, room)}, " if files else ""
        if ended.error:
            return f"{handover.agent} worked on this before you, {changed}and fell short: {clipped(ended.error, room)}"
        if self.kind == StepKind.DISCUSSION and not files:
            return f"{handover.agent} said: {clipped(ended.result or 'nothing', room)}"
        return (
            f"{handover.agent} worked on this before you, {changed}and said: {clipped(ended.result or 'nothing', room)}"
        )
