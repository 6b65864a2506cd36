"""FireDeployment: what a deployment's schedule starts. It makes a session, which outlives it."""

from temporalio import workflow

from .calling import call, start_apart

with workflow.unsafe.imports_passed_through():
    from ..activities.managed.firing import FiringActivities


@workflow.defn(name="FireDeployment")
class FireDeployment:
    @workflow.run
    async def run(self, request: dict[str, str]) -> None:
        summary = f"Open a session of {request['deployment']}"
        if session := await call(FiringActivities.open, workflow.info().workflow_id, summary, host=None):
            await start_apart("BuildRun", session.id, session.request)
