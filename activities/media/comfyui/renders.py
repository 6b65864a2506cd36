"""A render that outlasts the worker, and ComfyUI too.

A job's id is logged before the job is sent, and only the try that logged it may send it. Every other try looks for that
id. ComfyUI keeps its queue and history in memory, so a job that is in neither is lost, and another takes its place.
"""

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from ....ontology import events as ev
from ....ontology.errors import BadInput
from ....store.log import Position, only
from ...services import PinnedRun, Services
from .client import POLL_SECONDS, ComfyUi, service_of
from .graph import Graph, Value
from .replies import Outcome, RenderFailed

MOST_JOBS = 3  # A graph that makes ComfyUI crash would do so for ever.
SECONDS_TO_APPEAR = 3  # ComfyUI validates a job before it queues it.


@dataclass(frozen=True)
class Order:
    owner: str  # What `call_off` names: the position of a tool's call, or the finishing re-render.
    key: str  # The same on every try, and unique within the run.
    service: str
    graph: Graph
    path: str
    prompt: str
    seed: int
    values: Mapping[str, Value]
    suffixes: tuple[str, ...]  # Of the file that the graph is to save.
    source: tuple[str, bytes] | None = None


async def render(services: Services, run: PinnedRun, order: Order, seconds_left: float | None = None) -> bytes:
    limit = services.settings.render_timeout_seconds
    seconds = limit if seconds_left is None else min(limit, seconds_left)
    async with ComfyUi.at(services.settings, order.service) as server:
        attempt, clock = _Render(services, run, order, server), asyncio.timeout(seconds)
        try:
            async with clock:
                return await server.download((await attempt.outcome()).saved(order.suffixes))
        except RenderFailed:
            await attempt.withdraw()
            raise
        except TimeoutError:
            if not clock.expired():  # The store's. The next try goes on with the job.
                raise
            await attempt.withdraw()
    why = f"took over {limit} s (render_timeout_seconds)" if seconds == limit else "used up the step's time"
    raise RenderFailed(f"The render {why}, and was called off." + " ComfyUI never answered." * (not attempt.job))


async def call_off(services: Services, run: PinnedRun, owner: str) -> None:
    """Logged first, so that a try which is still at work does not take its job for lost."""
    await services.log.append(_called_off(run, owner), ev.RenderCalledOff(owner=owner))
    queued = next((job for job in await jobs_of(services, run) if job.owner == owner), None)
    if queued and queued.service in services.settings.services:
        async with ComfyUi.at(services.settings, queued.service) as server:
            await server.cancel(queued.job)


async def jobs_of(services: Services, run: PinnedRun) -> list[ev.RenderQueued]:
    """Newest first."""
    return [only([item.event], ev.RenderQueued) for item in await services.log.about(run.id, "render")]


def _called_off(run: PinnedRun, owner: str) -> Position:
    return run.at(f"render/{owner}/called-off")


@dataclass
class _Render:
    services: Services
    run: PinnedRun
    order: Order
    server: ComfyUi
    job: str | None = None

    async def outcome(self) -> Outcome:
        log, order = self.services.log, self.order
        for number in range(MOST_JOBS):
            if await log.at(self._at(number + 1)):
                continue
            self.job = await self._queued(number)
            if outcome := await self._awaited(self.job):
                return outcome
        raise RenderFailed(
            f"ComfyUI lost the job {MOST_JOBS} times. It may be crashing on it, as when it runs out of RAM. "
            f"The operator of {order.service} should look at its log."
        )

    async def withdraw(self) -> None:
        if self.job:
            await self.server.cancel(self.job)

    def _at(self, number: int) -> Position:
        return self.run.at(f"render/{self.order.key}/job{number}")

    async def _queued(self, number: int) -> str:
        log, order = self.services.log, self.order
        if earlier := await log.at(self._at(number)):
            return only(earlier, ev.RenderQueued).job
        await self._require_wanted()
        await self.server.queue()  # No job is spent on a server that is down.
        job = str(uuid.uuid4())
        nodes = order.graph.bound(await self._values(), f"longshift/{job}")
        mine = ev.RenderQueued(
            job=job, owner=order.owner, service=order.service, path=order.path, prompt=order.prompt, seed=order.seed
        )
        lost = ev.Notice(text=f"{order.service} lost the job for {order.path}, as in a restart. It is queued again.")
        self.job = only(await log.append(self._at(number), mine, *[lost] * bool(number)), ev.RenderQueued).job
        if self.job == job and (faults := await self.server.submit(job, nodes)):
            raise RenderFailed(
                f"ComfyUI refused {order.graph.file.name}: {faults}. The operator of {order.service} must fix that."
            )
        await self._require_wanted()
        return self.job

    async def _values(self) -> dict[str, Value]:
        order = self.order
        values = {"prompt": order.prompt, "negative_prompt": "", "seed": order.seed, **order.values}
        if model := service_of(self.services.settings, order.service).model:
            if not order.graph.takes("model"):
                raise BadInput(f"{order.graph.file} has no place for services.{order.service}.model. Mark it $model.")
            values["model"] = model
        if order.source:
            values["source"] = await self.server.upload(order.source[1], PurePosixPath(order.source[0]).suffix.lower())
        return values

    async def _require_wanted(self) -> None:
        if await self.services.log.at(_called_off(self.run, self.order.owner)):
            raise RenderFailed("The render was called off.")

    async def _awaited(self, job: str) -> Outcome | None:
        """None if the job is lost. It moves from the queue to the history at once, so they are read in that order."""
        last_seen = time.monotonic()
        while True:
            if (await self.server.queue()).holds(job):
                last_seen = time.monotonic()
            elif outcome := await self.server.outcome(job):
                return outcome
            elif time.monotonic() - last_seen > SECONDS_TO_APPEAR:
                return None
            await asyncio.sleep(POLL_SECONDS)
