"""SummariseRun: a model rewrites the summary of a run that has ended, and nobody waits for it."""

from typing import Any

from temporalio import workflow

from .calling import call
from .leasing import leased

with workflow.unsafe.imports_passed_through():
    from ..activities.memory.summariser import SummaryActivities


@workflow.defn(name="SummariseRun")
class SummariseRun:
    @workflow.run
    async def run(self, request: dict[str, Any]) -> None:
        async with leased(request.get("need")):
            await call(SummaryActivities.write, request["run"], f"Summarise run {request['run']}", host=None)
