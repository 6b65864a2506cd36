"""The `longshift` command. Commands import what they need when they run, so that `--help` is instant."""

import gc
import os
import sys

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from . import (
    access,
    deployments,
    importing,
    knowledge,
    memory,
    operating,
    projects,
    reading,
    records,
    sandboxes,
    schedules,
    serving,
    stack,
    starting,
    templates,
    voices,
    webhooks,
)

app = App(
    name="longshift",
    help="Durable teams of LLM agents, done only when the files are there.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
)
_GROUPS = {
    "Start": starting,
    "Follow": reading,
    "Operate": operating,
    "Afterwards": records,
    "Projects": projects,
    "Schedules": schedules,
    "Memory": memory,
    "Knowledge": knowledge,
    "Publishing": deployments,
    "Sandboxes": sandboxes,
    "Access": access,
    "The stack": stack,
    "The API and the Studio": serving,
    "Webhooks": webhooks,
    "Templates": templates,
    "Voices": voices,
    "Moving in": importing,
}
for title, module in _GROUPS.items():
    group = Group.create_ordered(title)
    for order, command in enumerate(module.COMMANDS):
        if isinstance(command, App):
            command.group, command.sort_key = group, order
            app.command(command)
        else:
            app.command(command, group=group, sort_key=order)


def main() -> None:
    gc.set_threshold(50_000)  # At the usual 700, collecting takes a fifth of the time that imports do.
    try:
        status = app(exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        hint = " Put a message of several words in quotes." * isinstance(error, UnusedCliTokensError)
        print(
            f"{str(error).replace('Unused Tokens', 'Too many arguments')}{hint} See `longshift --help`.",
            file=sys.stderr,
        )
        status = 2
    except BrokenPipeError:  # As in `longshift events RUN | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except Exception as error:
        from ...ontology.errors import BadInput, LongshiftError
        from .output import harmless

        if not isinstance(error, LongshiftError | OSError):
            raise
        print(harmless(str(error)), file=sys.stderr)
        status = 2 if isinstance(error, BadInput) else 1
    gc.freeze()  # Or the exit walks every object once more.
    sys.exit(status)
