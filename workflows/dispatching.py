"""Running the tasks of a `delegate` or `spawn_subagents` call as steps of their own."""

from collections import Counter

from temporalio import workflow

from .crew import Crew
from .side_by_side import SideBySide

with workflow.unsafe.imports_passed_through():
    from ..ontology import messages as m
    from ..ontology.events import tool_use_id
    from ..ontology.state import ThreadState


async def run_dispatch(state: ThreadState, call: m.ToolCall, dispatch: m.Dispatch) -> list[str]:
    """The last thread of each task, in the order of the tasks."""
    crew, load, threads = Crew(state.rules, state), Counter[str](), [""] * dispatch.tasks

    async def work(index: int, member: m.Member) -> None:
        step = m.Assignment(
            key=f"{state.thread}_{call.n}_{call.index}_{index + 1}",
            kind=dispatch.kind,
            agent=member.id,
            origin=m.Origin(thread=state.thread, tool_use_id=tool_use_id(call.n, call.index), index=index),
            iteration=state.iteration,
        )
        threads[index] = (await crew.step(step, member)).thread
        load[member.id] -= 1

    async with SideBySide() as running:
        for index in range(dispatch.tasks):
            while not (free := [member for member in dispatch.candidates if load[member.id] < member.capacity]):
                await running.next_to_end()
            member = min(free, key=lambda member: load[member.id] / member.capacity)
            load[member.id] += 1
            running.start(work(index, member))
        while running:
            await running.next_to_end()
    return threads
