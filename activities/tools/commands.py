"""The shell tool."""

import math

from pydantic import Field

from ...ontology import events as ev
from ..hosts.arrival import has_yet_to_hear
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
    services, run = context.services, context.run
    # It may count on what an earlier command made, which the agent does not yet know to be lost.
    if await has_yet_to_hear(services, run, context.transcript) and not await began_on_lost_host(
        services, run, context.identity
    ):
        raise Refused(
            "Not run: the workspace has moved since you chose this. Read on, and send it again if it still fits."
        )
    seconds, agent = arguments.timeout_seconds or services.settings.command_timeout_seconds, context.agent
    if cut_short := context.seconds_left is not None and context.seconds_left < seconds:
        seconds = math.ceil(context.seconds_left or 1)
    bench = await Workbench.of(services, run, agent.sandbox)
    finished = await bench.run(context.identity, arguments.command, seconds)
    advice = "The step is out of time." if cut_short else "Pass a larger timeout_seconds if it needs longer."
    ran = bench.record(ev.CommandRan, finished, agent.id, "")
    return Result(
        account(finished, context.max_bytes, advice, with_status=True),
        is_error=ran.exit_code != 0 or finished.passed_a_limit,
        events=[ran.model_copy(update={"command": ran.command[:_LONGEST_LOGGED_AGAIN]})],
        seconds=finished.outcome.seconds,
    )
