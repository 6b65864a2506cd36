"""DesignTeam: Quick Create for a caller that has no model of its own, such as the API server."""

from temporalio import workflow

from .calling import call, call_quickly
from .leasing import leased

with workflow.unsafe.imports_passed_through():
    from ..activities.designing import DesignActivities
    from ..ontology.designs import Designed, Wish


@workflow.defn(name="DesignTeam")
class DesignTeam:
    @workflow.run
    async def run(self, wish: Wish) -> Designed:
        async with leased(await call_quickly(DesignActivities.need, wish, "See what to lease", host=None)):
            return await call(DesignActivities.design, wish, "Design a team", host=None, now_or_never=True)
