"""One run, as the Python client reads and operates it."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from ..ontology import events as ev
from ..ontology.errors import BadInput, Conflict, problems_in
from ..ontology.operators import Interrupt, Steer
from ..ontology.projects import Exported
from ..ontology.recordings import Recording
from ..ontology.runs import Overrides, Restoration, RunStatus
from ..ontology.sandboxes import CommandLog, ContainerSnapshot
from ..ontology.views import FileVersion, Run
from ..store.database import OUTAGES
from ..store.log import Position, first

if TYPE_CHECKING:
    from pathlib import Path

    from .client import Longshift
    from .launch import Template

POLL_SECONDS = 0.05
ACKNOWLEDGE_SECONDS = 10
_LOOK_AGAIN_SECONDS = 1

T = TypeVar("T")


async def polled(read: Callable[[], Awaitable[T | None]], seconds: float | None = None) -> T | None:
    """What `read` gives once it gives anything, through any restart of the database. None if time runs out."""
    pause = 0.005
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                with suppress(*OUTAGES):
                    if found := await read():
                        return found
                await asyncio.sleep(pause := min(pause * 1.3, POLL_SECONDS))
    return None


class RunHandle:
    def __init__(self, client: Longshift, run_id: str) -> None:
        self._client = client
        self.id = run_id

    @property
    def temporal_url(self) -> str | None:
        return self._client.temporal_url(quote(self.id, safe=""))

    async def get(self) -> Run:
        return await (await self._client.store()).runs.get(self.id)

    async def events(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[ev.Logged]:
        """The log in order. With `follow`, go on until the run ends, through any restart of the database."""
        store = await self._client.store()
        while True:
            with suppress(*(OUTAGES if follow else ())):
                is_last_read = not follow or (await self._status()).is_final
                async for item in store.log.read(self.id, after=after):
                    after = item.seq
                    yield item
                if is_last_read:
                    return
            await asyncio.sleep(POLL_SECONDS)

    async def admitted(self) -> Run:
        """The run once a worker has given it a workspace, or as it stands if none does so soon."""

        async def placed() -> Run | None:
            return run if (run := await self.get()).workspace or run.status.is_final else None

        return await polled(placed, ACKNOWLEDGE_SECONDS) or await self.get()

    async def keep_going(self) -> None:
        """Start whatever part of the stack an open run needs."""
        if not (await self._status()).is_final:
            await self._client.stack.up()

    async def wait(self) -> Run:
        """Block until the run ends."""
        endings = (await self._client.store()).endings

        async def ended() -> Run | None:
            notice = await endings.of(self.id)
            if not (await self._status()).is_final:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                        await notice.wait()
                if not notice.is_set():
                    return None
            return await self.get()

        return await polled(ended) or await self.get()

    async def steer(self, text: str, agent: str | None = None) -> bool:
        """Guide the agents from their next request on. False if Temporal has it but no worker has logged it yet."""
        return await self._say("steer", Steer, text, agent)

    async def interrupt(self, text: str | None = None, agent: str | None = None) -> bool:
        """Cut the request or command under way short. With text the agents are steered; without, the run pauses."""
        return await self._say("interrupt", Interrupt, text, agent)

    async def pause(self) -> Run:
        """Let the request or command under way finish, and start no other."""
        await self._signal("pause")
        return await self._until(lambda status: status == RunStatus.PAUSED)

    async def resume(self, *, move_endpoint: bool = False) -> Run:
        """Go on. This process's API key replaces the run's if it is for the same endpoint, or if told to move."""
        store, mine = await self._client.store(), self._client.own_slot()
        sealed = (await store.runs.pulse(self.id)).sealed_slot
        same_endpoint = mine and mine.api_key and sealed and store.sealer.unseal(sealed).base_url == mine.base_url
        if move_endpoint and not (mine and self._client.settings.default_slot):
            raise BadInput("There is no endpoint to move to. Set OPENAI_BASE_URL.")
        if mine and (same_endpoint or move_endpoint):
            await store.runs.replace_slot(self.id, store.sealer.seal(mine))
        await self._signal("resume")
        return await self._until(lambda status: status != RunStatus.PAUSED)

    async def cancel(self) -> Run:
        """Stop the run and all its commands. Its files stay."""
        if await self._status() != RunStatus.CANCELLED:
            await self._require_open()
            await self._client.tell(self.id, lambda workflow: workflow.cancel())
        return await self._until(lambda status: False, seconds=60)

    async def follow_up(
        self,
        message: str,
        *,
        template: Template | None = None,
        workspace: str | Path | None = None,
        with_conversation: bool = False,
        overrides: Overrides | dict[str, Any] | None = None,
    ) -> RunHandle:
        """A new run in the same project, by default of the same team, told what the earlier ones were asked and did.

        An imported run has no project, so its follow-up may name a workspace. It always gets the conversation.
        """
        from .launch import plan_follow_up

        fields = {"message": message, "withConversation": with_conversation, "overrides": overrides or {}}
        return await self._client.launch(await plan_follow_up(self._client, self.id, fields, template, workspace))

    async def fork(
        self,
        after_step: int,
        *,
        message: str | None = None,
        project: str | None = None,
        overrides: Overrides | dict[str, Any] | None = None,
    ) -> RunHandle:
        """A new run, in a new workspace, that goes on from the end of one step of this one."""
        from ..activities.lineage import find_cut
        from ..ontology.runs import ForkPoint

        point = ForkPoint.model_construct(run=self.id, after_step=after_step)
        await find_cut(await self._client.store(), point)
        return await self._client.descend(message=message, fork=point, project=project, overrides=overrides or {})

    async def diff(self, step: int | None = None) -> str:
        """What the run, or one of its steps, changed, as a unified diff."""
        from .changes import diff

        return await diff(await self._client.store(), self._client.settings, self.id, step)

    async def export(self, branch: str | None = None, *, onto: str | None = None, push: bool = False) -> Exported:
        """Commit the run's changes to a new Git branch, which starts from HEAD or `onto`."""
        from .exporting import export

        return await export(await self._client.store(), self._client.settings, self.id, branch, onto, push=push)

    async def artifacts(self, path: str | None = None) -> list[FileVersion]:
        """Every version that the run made of its files, or of one, each with its author and diff."""
        from .changes import versions

        return await versions(await self._client.store(), self.id, path)

    async def exec(
        self, command: str, *, agent: str | None = None, timeout_seconds: int | None = None
    ) -> ev.CommandRan:
        """Run a command in the run's sandbox or, if that is gone, in a fresh one around its workspace."""
        return await (await self._client.sandboxes()).execute(self.id, command, agent, timeout_seconds)

    async def commands(self) -> list[CommandLog]:
        return await (await self._client.store()).log.commands(self.id)

    async def snapshot(self, name: str = "", *, agent: str | None = None) -> ContainerSnapshot:
        return await (await self._client.sandboxes()).snapshot(self.id, name, agent)

    async def record(self) -> Recording:
        from .recordings import record

        return await record(await self._client.store(), self.id)

    async def restore(self, *, undo: bool = False, to: str | None = None) -> Restoration:
        """Put the workspace back as it was before the run, before the last such restore, or as any restore found it."""
        from ..ontology.messages import Restore
        from .housekeeping import restore

        client, wish = self._client, Restore(run=self.id, undo=undo, to=to)
        return await restore(await client.store(), lambda: client.temporal(worker=False), client.settings, wish)

    async def delete(self) -> None:
        from .housekeeping import delete_run

        client, store = self._client, await self._client.store()
        if await store.runs.is_imported(self.id):  # Nothing else holds anything of it.
            return await store.runs.delete(self.id)
        return await delete_run(store, await client.temporal(worker=False), client.settings, self.id)

    async def _status(self) -> RunStatus:
        return await (await self._client.store()).runs.status(self.id)

    async def _require_open(self) -> None:
        if (status := await self._status()).is_final:
            await (await self._client.store()).runs.refuse_imported(self.id, "agents at work")
            raise Conflict(f"Run {self.id} has already finished as {status}. `longshift follow-up` goes on from it.")

    async def _signal(self, name: str, payload: Any = None) -> None:
        await self._require_open()
        await self._client.tell(self.id, lambda workflow: workflow.signal(name, payload))

    async def _say(self, name: str, shape: type[Steer], text: str | None, agent: str | None) -> bool:
        try:
            said = shape.model_validate({"text": text, "agent_id": agent, "signal_id": secrets.token_hex(8)})
        except ValidationError as error:
            raise BadInput("; ".join(problems_in(error))) from None
        await self._signal(name, said.model_dump(exclude_none=True, by_alias=False))
        log, at = (await self._client.store()).log, Position(self.id, None, f"signal/{said.signal_id}")
        receipt = await polled(lambda: log.at(at), ACKNOWLEDGE_SECONDS)
        if rejected := first(receipt or (), ev.SignalRejected):
            raise BadInput(rejected.reason)
        return bool(receipt)

    async def _until(self, reached: Callable[[RunStatus], bool], seconds: int = ACKNOWLEDGE_SECONDS) -> Run:
        """Temporal has any signal by now, so if no worker shows its effect in time, one will later."""

        async def there() -> Run | None:
            return await self.get() if (status := await self._status()).is_final or reached(status) else None

        return await polled(there, seconds) or await self.get()
