"""RestoreWorkspace: a `restore` that was asked for on another machine than the project's host."""

from temporalio import workflow

from .calling import call

with workflow.unsafe.imports_passed_through():
    from ..activities.hosts.errands import ErrandActivities
    from ..ontology.messages import Restore
    from ..ontology.runs import Restoration


@workflow.defn(name="RestoreWorkspace")
class RestoreWorkspace:
    @workflow.run
    async def run(self, wish: Restore) -> Restoration:
        return await call(ErrandActivities.restore, wish, f"Restore run {wish.run}", host=None, now_or_never=True)
