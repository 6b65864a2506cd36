"""A check: a command that must exit with 0 in the sandbox."""

from ...ontology import events as ev
from ...store.log import Position, only
from ..brevity import may_take_time
from ..sandbox.workbench import Workbench
from ..services import PinnedRun, Services

_OUTPUT_BYTES = 3000


async def owed_checks(services: Services, run: PinnedRun) -> dict[str, str]:
    """Each command, with an agent whose check it is."""
    written = await services.log.latest(run.id, "plan", ev.PlanWritten)
    steps = [step for step in written.plan.steps if not step.dropped] if written else []
    owed = {node.check: node.id for node in run.team.nodes if node.check}
    return owed | {step.check: step.assigned_agent_id for step in steps if step.check}


async def run_check(
    services: Services, run: PinnedRun, command: str, sandbox: str, at: Position, ms_left: int | None = None
) -> ev.CheckRan:
    if not (recorded := await services.log.at(at)):
        may_take_time("run a check")
        bench = await Workbench.of(services, run, sandbox)
        ran = await bench.run_for_the_engine(at.key.replace("/", "-"), command, _OUTPUT_BYTES, ms_left)
        recorded = await services.log.append(at, ran)
    return only(recorded, ev.CheckRan)


def failure_of(check: ev.CheckRan) -> str | None:
    if check.exit_code == 0:
        return None
    status = "" if check.exit_code is None else f" with exit status {check.exit_code}"
    return f"the check `{check.command}` failed{status}" + f":\n{check.output}" * bool(check.output)
