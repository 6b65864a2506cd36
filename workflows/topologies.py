"""How a team's agents work together. A topology is called until it returns the thread with the run's result.

Between calls no thread is open, so the run can continue as new. A topology keeps its place in `crew.state`.
"""

from collections.abc import Awaitable, Callable

from .crew import Crew


async def in_order(crew: Crew) -> str | None:
    """Each agent in turn, told what those before it did."""
    members, finished = crew.team.members, crew.state.finished
    finished.append(await crew.step(len(finished) + 1, members[len(finished)], follows=finished[-8:]))
    return finished[-1] if len(finished) == len(members) else None


TOPOLOGIES: dict[str, Callable[[Crew], Awaitable[str | None]]] = {"single": in_order, "sequential": in_order}
