"""The shell tool."""

import math

from pydantic import Field

from ..sandbox.jobs import Job
from .declaration import Arguments, Context, Result, tool

LONGEST_COMMAND_SECONDS = 7 * 86400


class RunCommand(Arguments):
    command: str = Field(min_length=1)
    timeout_seconds: int | None = Field(default=None, ge=1, le=LONGEST_COMMAND_SECONDS)


@tool(RunCommand, group="shell", security="Elevated")
async def run_command(context: Context, arguments: RunCommand) -> Result:
    """Run a shell command in the workspace and get its output and exit status.

    Each command starts in a new shell, with no input.
    """
    settings = context.services.settings
    seconds = arguments.timeout_seconds or settings.command_timeout_seconds
    if cut_short := context.seconds_left is not None and context.seconds_left < seconds:
        seconds = math.ceil(context.seconds_left or 1)
    job = Job(await context.services.sandbox(context.run), context.identity)
    outcome = await job.run(arguments.command, seconds, settings.max_command_output_mb * 2**20)
    ending = {
        "exited": f"Exit status {outcome.exit_code}.",
        "timed_out": f"Killed after {seconds} s. "
        + ("The step is out of time." if cut_short else "Pass a larger timeout_seconds if it needs longer."),
        "flooded": f"Killed for printing over {settings.max_command_output_mb} MB (max_command_output_mb).",
        "lost": "The command was started, but it was cut off and its outcome is unknown. It was not run again. "
        "Check what it did before you repeat it.",
    }[outcome.end]
    if outcome.exit_code == 137:
        ending += " It was killed, perhaps for passing the team's default_resources.memory_limit."
    output = job.output(context.max_bytes).rstrip("\n")
    return Result(f"{output}\n{ending}".lstrip("\n"), is_error=outcome.exit_code != 0, seconds=outcome.seconds)
