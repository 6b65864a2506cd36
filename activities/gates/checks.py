"""A check: a command that must exit with 0 in the sandbox."""

from ...ontology import events as ev
from ...store.log import Position, only
from ..sandbox.jobs import Job
from ..services import PinnedRun, Services

_OUTPUT_BYTES = 3000


async def owed_checks(services: Services, run: PinnedRun) -> list[str]:
    written = await services.log.latest(run.id, "plan", ev.PlanWritten)
    steps = [step for step in written.plan.steps if not step.dropped] if written else []
    return list(dict.fromkeys(part.check for part in [*run.team.nodes, *steps] if part.check))


async def run_check(
    services: Services, run: PinnedRun, command: str, at: Position, job_name: str, ms_left: int | None = None
) -> ev.CheckRan:
    if not (recorded := await services.log.at(at)):
        job = Job(await services.sandbox(run), job_name)
        exit_code, output = await job.run_for_the_engine(command, services.settings, _OUTPUT_BYTES, ms_left=ms_left)
        recorded = await services.log.append(at, ev.CheckRan(command=command, exit_code=exit_code, output=output))
    return only(recorded, ev.CheckRan)


def failure_of(check: ev.CheckRan) -> str | None:
    if check.exit_code == 0:
        return None
    status = "" if check.exit_code is None else f" with exit status {check.exit_code}"
    return f"the check `{check.command}` failed{status}" + f":\n{check.output}" * bool(check.output)
