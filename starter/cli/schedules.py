"""Commands about scheduled runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from .access import valid
from .options import Json, Model, Text

if TYPE_CHECKING:
    from ...ontology.schedules import Schedule
    from ..schedules import Scheduler

schedule_app = App(name="schedule", help="Start runs by the clock.")


@asynccontextmanager
async def _scheduler() -> AsyncIterator["Scheduler"]:
    from ..schedules import Scheduler
    from .session import connected

    async with connected() as client:
        yield Scheduler(client)


def _next_times(schedule: "Schedule") -> list[str]:
    from zoneinfo import ZoneInfo

    return [f"{time.astimezone(ZoneInfo(schedule.time_zone)):%a %Y-%m-%d %H:%M %Z}" for time in schedule.next_times]


def _acknowledge(schedule: "Schedule", json: bool) -> None:
    from .output import print_json

    state = "is paused" if schedule.paused else f"runs next on {next(iter(_next_times(schedule)), 'no day')}"
    print_json(schedule) if json else print(f"Schedule {schedule.name} {state}.")


@schedule_app.command(name="add")
async def add_schedule(
    name: str,
    template: str,
    message: Text,
    /,
    *,
    cron: str,
    time_zone: str = "UTC",
    overlap: Literal["skip", "queue", "cancel", "allow"] = "skip",
    catch_up_minutes: int = 60,
    paused: bool = False,
    model: Model = None,
    workspace: str | None = None,
    project: str | None = None,
    rubric: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    json: Json = False,
) -> None:
    """Add a schedule. Its runs use this command's model and key.

    Parameters
    ----------
    template
        A file, which is read now, or the id of a shipped template or a saved team, which is read for each run.
    message
        What the team should do. With -, it is read from standard input.
    cron
        Five fields, as in "0 9 * * MON-FRI", or the like of @daily or "@every 90m".
    time_zone
        Such as Europe/Berlin.
    overlap
        What to do when a run is due while the last is still open.
    catch_up_minutes
        How late a run may still start, after the stack was down.
    workspace
        The folder to work in.
    project
        Let the runs share a workspace and a conversation.
    rubric
        Something that must be true of each result. May be repeated.
    """
    from pathlib import Path

    from ...ontology.schedules import Timing
    from ..launch import plan_launch
    from ..schedules import Scheduler
    from .session import connected, text_or_input

    when = {"cron": cron, "time_zone": time_zone, "overlap": overlap, "catch_up_minutes": catch_up_minutes}
    timing = valid(Timing, name=name, paused=paused, **when)
    fields = {
        "message": text_or_input(message),
        "project": project,
        "overrides": {"modelId": model},
        "outcome": {"rubric": "\n".join(rubric)} if rubric else None,
    }
    async with connected() as client:
        launch = await plan_launch(client, template, fields, workspace, None)
        team = launch.request.template if Path(template).expanduser().is_file() else template
        _acknowledge(await Scheduler(client).add(timing, launch, team), json)


@schedule_app.command(name="list")
async def list_schedules(*, json: Json = False) -> None:
    """List the schedules."""
    from ...ontology.content import one_line
    from .output import print_json, print_table

    async with _scheduler() as scheduler:
        found = await scheduler.listed()
    rows = [
        [s.name, s.cron, next(iter(_next_times(s)), ("paused", "yellow")), s.template or "", one_line(s.message, 60)]
        for s in found
    ]
    print_json(found) if json else print_table(["SCHEDULE", "CRON", "NEXT", "TEAM", "MESSAGE"], rows)


@schedule_app.command(name="show")
async def show_schedule(name: str, /, *, json: Json = False) -> None:
    """Show a schedule and its next times."""
    from ...ontology.content import one_line
    from .output import line, out, print_json

    async with _scheduler() as scheduler:
        found = await scheduler.get(name)
    if json:
        return print_json(found)
    facts = {
        "When": f"{found.cron} ({found.time_zone})",
        "Next": f"\n{' ' * 10}".join(_next_times(found)) or found.note or "Paused.",
        "Team": found.template,
        "Project": found.project,
        "Message": one_line(found.message, 200),
        "Model": "that of the command which added it" if found.has_own_model else "the worker's",
        "Overlap": found.overlap,
        "Catch-up": f"{found.catch_up_minutes} min",
        "Runs": f"{found.started} started, {found.skipped} skipped for overlap, {found.missed} missed",
    }
    return out.print(*(line((f"{label:<10}", "dim"), text) for label, text in facts.items() if text), sep="\n")


@schedule_app.command(name="history")
async def show_history(
    name: str,
    /,
    *,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 20,
    json: Json = False,
) -> None:
    """List a schedule's runs, newest first."""
    from ...ontology.content import one_line
    from .output import print_json, print_table
    from .summary import status_of

    async with _scheduler() as scheduler:
        runs = await scheduler.history(name, limit)
    rows = [[run.id, status_of(run), one_line(run.error or run.result or "", 80)] for run in runs]
    print_json(runs) if json else print_table(["RUN", "STATUS", "OUTCOME"], rows)


@schedule_app.command(name="pause")
async def pause_schedule(name: str, /, *, json: Json = False) -> None:
    """Start no further runs. Those that are open go on."""
    async with _scheduler() as scheduler:
        _acknowledge(await scheduler.pause(name), json)


@schedule_app.command(name="resume")
async def resume_schedule(name: str, /, *, json: Json = False) -> None:
    """Go on from the next time."""
    async with _scheduler() as scheduler:
        _acknowledge(await scheduler.resume(name), json)


@schedule_app.command(name="run")
async def run_now(name: str, /, *, json: Json = False) -> None:
    """Start a run now, under the schedule's overlap policy, and print its id."""
    from .output import print_json

    async with _scheduler() as scheduler:
        run = await scheduler.run_now(name)
    print_json({"runId": run}) if json else print(run or "It starts once the schedule's open run has ended.")


@schedule_app.command(name="remove")
async def remove_schedule(name: str, /, *, json: Json = False) -> None:
    """Remove a schedule. Its runs stay."""
    from .output import print_json

    async with _scheduler() as scheduler:
        await scheduler.remove(name)
    print_json({"removed": name}) if json else print(f"Removed {name}.")


COMMANDS = (schedule_app,)
