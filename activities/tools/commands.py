"""The shell tool."""

import math

from pydantic import Field

from ...ontology import events as ev
from ...store.log import only
from ..sandbox.workbench import Workbench, account, began_on_lost_host
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Result, tool

LONGEST_COMMAND_SECONDS = 7 * 86400
_LONGEST_LOGGED_AGAIN = 2000  # The call holds all of it.


class RunCommand(Arguments):
    command: str = Field(min_length=1)
    timeout_seconds: int | None = Field(default=None, ge=1, le=LONGEST_COMMAND_SECONDS)


@tool(RunCommand, group="shell", security="Elevated")
async def run_command(context: Context, arguments: RunCommand) -> Result:
    """Run a shell command in the workspace and get its output and exit status.

    Each command starts in a new shell, with no input.
    """
    if await _was_planned_before_a_move(context):
        raise Refused(
            "Not run: the workspace has moved since you chose this. Read on, and send it again if it still fits."
        )
    seconds, agent = arguments.timeout_seconds or context.services.settings.command_timeout_seconds, context.agent
    if cut_short := context.seconds_left is not None and context.seconds_left < seconds:
        seconds = math.ceil(context.seconds_left or 1)
    bench = await Workbench.of(context.services, context.run, agent.sandbox)
    finished = await bench.run(context.identity, arguments.command, seconds)
    advice = "The step is out of time." if cut_short else "Pass a larger timeout_seconds if it needs longer."
    ran = bench.record(ev.CommandRan, finished, agent.id, "")
    return Result(
        account(finished, context.max_bytes, advice, with_status=True),
        is_error=ran.exit_code != 0 or finished.passed_a_limit,
        events=[ran.model_copy(update={"command": ran.command[:_LONGEST_LOGGED_AGAIN]})],
        seconds=finished.outcome.seconds,
    )


async def _was_planned_before_a_move(context: Context) -> bool:
    """It may count on what an earlier command made, which the agent does not yet know to be lost."""
    services, run = context.services, context.run
    if not run.epoch or await began_on_lost_host(services, run, context.identity):
        return False
    steers = (only([item.event], ev.SteerQueued) for item in await services.log.about(run.id, "user.steer_queued"))
    return any(
        steer.steer_id.startswith(ev.FROM_THE_ENGINE) and steer.steer_id not in context.transcript.steers
        for steer in steers
        if steer.agent_id == context.agent.id
    )
