"""What a run takes from the schedule that started it."""

from ..ontology.content import title_of
from ..ontology.errors import LongshiftError
from ..ontology.schedules import firing_of
from ..store.database import Store
from ..store.tables import BuildRun


async def scheduled_row(store: Store, run_id: str) -> BuildRun | None:
    """The row that a client would have made. None for a run that no schedule started."""
    if not ((firing := firing_of(run_id)) and (schedule := await store.schedules.find(firing[0]))):
        return None
    return BuildRun(
        id=run_id,
        title=title_of(schedule.request["message"]),
        source_agent=schedule.request["sourceAgent"],
        sealed_slot=schedule.sealed_slot,
        sandbox_choice=schedule.sandbox_choice,
        options={"project": schedule.project},
    )


async def refuse_held(store: Store, run_id: str) -> None:
    if (firing := firing_of(run_id)) and (row := await store.schedules.find(firing[0])) and row.holds_back(firing[1]):
        raise LongshiftError(f"Not started: it fell due before the restored schedule {row.name} was resumed.")
