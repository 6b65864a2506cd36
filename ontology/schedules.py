"""Runs that start by the clock."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from .base import Public
from .runs import RunRequest
from .saved import Sent

Overlap = Literal["skip", "queue", "cancel", "allow"]
EITHER = " or "  # Joins the crons of a schedule that has several.

# Temporal adds the time that was due to the id of each workflow that a schedule starts.
_FIRING = re.compile(r"sched-([a-z0-9-]+)-(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")
_CRON = re.compile(r"@[a-z]+|@every [0-9a-z/]+|[\w*?/,-]+( [\w*?/,-]+){4}", re.ASCII)
_DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT")
_UP_TO_SUNDAY = re.compile(rf"\b({'|'.join(_DAYS)}|[1-6])-(SUN|0)\b(?=\S*$)")


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?", name):
        raise ValueError("must be 1 to 40 lower-case letters, digits and inner hyphens, such as 'daily-report'.")
    return name


def checked_cron(written: str) -> str:
    """Only the shape. Temporal, which will follow it, judges the fields."""
    if len(written) > 200 or not _CRON.fullmatch(cron := " ".join(written.split())):
        raise ValueError("must have five fields, as in '0 9 * * MON-FRI', or be like '@daily' or '@every 90m'.")
    if week_end := _UP_TO_SUNDAY.search(cron.upper()):
        first = _DAYS.index(week_end[1]) + 1 if week_end[1] in _DAYS else week_end[1]
        raise ValueError(f"has the range {week_end[0]}, but SUN is day 0. Write {first}-7.")
    return cron


def _time_zone(name: str) -> str:
    if name != "UTC" and name not in available_timezones() - {"localtime"}:
        raise ValueError("must be a name from the time zone database, such as 'Europe/Berlin'.")
    return name


Name = Annotated[str, AfterValidator(_name)]  # It fits into a run's id, and into a host's name.
TimeZone = Annotated[str, AfterValidator(_time_zone)]


class Timing(Sent):
    name: Name
    cron: Annotated[str, AfterValidator(checked_cron)]
    time_zone: TimeZone = "UTC"
    overlap: Overlap = "skip"
    """What to do when a run is due while the last is still open."""
    catch_up_minutes: Annotated[int, Field(ge=1, le=366 * 24 * 60)] = 60
    """How late a run may still start, after Temporal was down."""
    paused: bool = False


class NewSchedule(Timing):
    run: RunRequest


class Schedule(Public):
    name: str
    cron: str
    time_zone: str
    overlap: Overlap
    catch_up_minutes: int
    paused: bool
    note: str | None
    template: str | None  # None for a team that was given whole, or is the project's.
    message: str
    project: str | None
    has_own_model: bool
    next_times: list[datetime]
    started: int
    skipped: int  # For overlap.
    missed: int  # Past the catch-up window.
    created_at: datetime


def schedule_id(name: str) -> str:
    return f"sched-{name}"


def firing_of(run_id: str) -> tuple[str, datetime] | None:
    """The schedule that started a run, and when it was due."""
    try:
        match = _FIRING.fullmatch(run_id)
        return match and (match[1], datetime.fromisoformat(match[2]).astimezone(UTC))
    except ValueError:
        return None
