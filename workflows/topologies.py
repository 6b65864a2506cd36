"""How a team's agents work together. Each topology returns the thread that holds the run's result."""

from collections.abc import Awaitable, Callable, Sequence

from temporalio import workflow

from .planning import PlanRunner
from .session import Session

with workflow.unsafe.imports_passed_through():
    from ..ontology.runs import StepKind

_STAGES_REMEMBERED = 8
_CONTRIBUTIONS_REMEMBERED = 24


async def _alone_or_by_plan(
    session: Session, key: str, kind: StepKind, agent: str, number: int, follows: Sequence[str] = ()
) -> str:
    """An agent's step. If it ends by making a plan, the plan is carried out and the agent then sums it up."""
    end = await session.step(key, kind, agent, number=number, follows=follows)
    if not end.planned:
        return end.thread
    results = await PlanRunner(session).run()
    return (await session.step("synthesis", StepKind.SYNTHESIS, agent, follows=results)).thread


async def in_order(session: Session) -> str:
    """Each agent in turn, told what those before it did."""
    threads: list[str] = []
    for number, member in enumerate(session.team.members, 1):
        kind = StepKind.LEAD if member.id == session.team.supervisor else StepKind.STAGE
        follows = threads[-_STAGES_REMEMBERED:]
        threads.append(await _alone_or_by_plan(session, str(number), kind, member.id, number, follows))
    return threads[-1]


async def under_a_lead(session: Session) -> str:
    """One agent plans, delegates or spawns subagents, and answers for the whole."""
    team = session.team
    if not team.has_declared_plan:
        return await _alone_or_by_plan(session, "lead", StepKind.LEAD, team.supervisor or team.members[0].id, 1)
    if team.planner:
        await session.step("lead", StepKind.PLANNING, team.planner, owes_nothing=True)
    results = await PlanRunner(session).run()
    if team.supervisor is None:
        return results[-1]
    return (await session.step("synthesis", StepKind.SYNTHESIS, team.supervisor, follows=results)).thread


async def round_the_table(session: Session) -> str:
    """Everyone speaks once a round, hearing who said what. The supervisor, or else the first, sums up."""
    team, said = session.team, list[str]()
    chair = team.supervisor or team.members[0].id
    speakers = [member.id for member in team.members if member.id != team.supervisor]
    for round_number in range(1, team.discussion_rounds + 1):
        for seat, speaker in enumerate(speakers, 1):
            end = await session.step(
                f"r{round_number}-{seat}",
                StepKind.DISCUSSION,
                speaker,
                number=len(said) + 1,
                follows=said[-max(_CONTRIBUTIONS_REMEMBERED, len(speakers)) :],
                owes_nothing=round_number < team.discussion_rounds or speaker == chair,
            )
            said.append(end.thread)
    heard = said[-max(_CONTRIBUTIONS_REMEMBERED, len(speakers)) :]
    return (await session.step("synthesis", StepKind.SYNTHESIS, chair, number=len(said) + 1, follows=heard)).thread


TOPOLOGIES: dict[str, Callable[[Session], Awaitable[str]]] = {
    "single": in_order,
    "sequential": in_order,
    "hierarchical": under_a_lead,
    "dynamic-parallel": under_a_lead,
    "roundtable": round_the_table,
}
