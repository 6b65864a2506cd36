"""SeedKnowledge: a seed job outside any run."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import call, cause_of, despite_cancellation

with workflow.unsafe.imports_passed_through():
    from ..activities.knowledge.seeding import SeedActivities
    from ..ontology.knowledge import Seed, SeedEnded


@workflow.defn(name="SeedKnowledge")
class SeedKnowledge:
    @workflow.run
    async def run(self, seed: Seed) -> None:
        try:
            await call(SeedActivities.seed, seed, f"Seed {', '.join(seed.folders)}", host=seed.host)
        except (FailureError, asyncio.CancelledError) as error:
            ended = SeedEnded(job=seed.job, error=cause_of(error) if workflow.cancellation_reason() is None else None)
            await despite_cancellation(call(SeedActivities.ended, ended, "Record how it ended", host=None))
            raise
