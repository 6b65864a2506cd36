"""What a machine asks of a project's host, outside any run."""

from temporalio import activity

from ...ontology.messages import Restore
from ...ontology.runs import Restoration
from ..services import Services
from ..workspace.restoring import restore_here
from .placement import Placement

_MOST_CHANGES_TOLD = 2000  # The answer crosses Temporal.


class ErrandActivities:
    def __init__(self, services: Services, placement: Placement) -> None:
        self._services, self._placement = services, placement

    @activity.defn(name="Restore")
    async def restore(self, wish: Restore) -> Restoration:
        """It starts on any worker, since nobody answers the queue of a lost host that has no open run."""
        await self._placement.bring_here(wish.run)
        done = await restore_here(self._services.store, self._services.settings, wish)
        return done.model_copy(update={"changes": done.changes[:_MOST_CHANGES_TOLD]})
