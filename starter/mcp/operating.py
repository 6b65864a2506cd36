"""What the tools do, through the Python client."""

import asyncio
import codecs
import os
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ...activities.workspace.last_known import last_known
from ...activities.workspace.snapshots import Snapshots
from ...composition.loading import parse, read_shipped, shipped_ids
from ...ontology import events as ev
from ...ontology.content import one_line
from ...ontology.dialogue import LEAD_THREAD
from ...ontology.errors import BadInput, NotFound
from ...ontology.operators import APPROVE, YES_OR_NO, meaning
from ...ontology.runs import RunStatus
from ...ontology.secret_names import is_secret
from .. import changes
from ..client import Longshift
from ..handle import RunHandle, polled
from ..once import digest_of, launch_once
from . import results as r
from .telling import in_a_line, state_of

if TYPE_CHECKING:
    from ..launch import Launch

CALLER = "mcp"

Progress = Callable[[float, float | None, str | None], Awaitable[None]]

_KEY_OWNER = "\tmcp"  # No token of the API can have this name.
_A_RETRY_WITHIN = timedelta(minutes=10)
_MOST_TEMPLATES = 200
_AT_REST = (RunStatus.PAUSED, RunStatus.IDLE)


class Operator:
    def __init__(self, client: Longshift, roots: list[Path], allow_approvals: bool) -> None:
        self._client, self._roots, self._allow_approvals = client, roots, allow_approvals

    async def templates(self) -> r.Templates:
        written = {name: read_shipped(name) for name in shipped_ids()}
        if self._client.stack.has_database:
            await self._client.stack.database_up()
            written |= {team.id: team.template for team in await (await self._client.store()).teams.listed()}
        entries = []
        for name in list(written)[:_MOST_TEMPLATES]:
            template, _ = parse(written[name], name)
            about = one_line(template.description or template.team.description or template.name, 200)
            entries.append(r.TemplateEntry(id=name, description=about, inputs=template.team.inputs or []))
        return r.Templates(templates=entries, left_out=len(written) - len(entries))

    async def runs(self, limit: int, project: str | None) -> r.Runs:
        await self._client.stack.database_up()
        return r.Runs(runs=[r.RunEntry.model_validate(dict(run)) for run in await self._client.runs(limit, project)])

    async def start(
        self,
        template: str,
        message: str,
        workspace: str | None,
        project: str | None,
        model: str | None,
        key: str | None,
    ) -> r.Started:
        client, folder = self._client, self._inside_roots(workspace) if workspace else None
        is_file = {".", "/"} & set(template) or Path(template).is_file()
        source = self._inside_roots(template) if is_file else template
        fields = {"message": message, "project": project, "overrides": {"modelId": model}}
        digest = digest_of([str(source), folder and str(folder), fields])

        async def plan() -> "Launch":
            from ..launch import plan_launch

            return await plan_launch(client, source, fields, folder, None)

        async def launch() -> tuple[str, bool]:
            await client.stack.database_up()
            return await launch_once(
                client, _KEY_OWNER, key or await self._key_for(digest), digest, plan, "request_key"
            )

        # A first start downloads the stack, and must get further than a client's patience allows.
        run_id, is_repeat = await asyncio.shield(launch())
        await (handle := RunHandle(client, run_id)).admitted()
        return r.Started(**dict(await self._state(handle)), already_started=is_repeat)

    async def watch(self, run: str, cursor: int, seconds: float, progress: Progress) -> r.Watched:
        handle, lines, count = await self._run(run), deque[str](maxlen=r.MOST_ITEMS), 0
        runs = (await self._client.store()).runs
        if cursor > (await handle.get()).last_seq:
            raise BadInput(f"Run {handle.id} has no cursor {cursor}. Leave it out to watch from the start.")
        deadline, asked = asyncio.get_running_loop().time() + seconds, False

        async def is_time_to_tell() -> bool:
            nonlocal cursor, count, asked
            status, before = await runs.status(handle.id), count
            async for item in handle.events(after=cursor):
                cursor, asked = item.seq, asked or isinstance(item.event, ev.QuestionAsked | ev.RunIdle)
                if line := in_a_line(item):
                    lines.append(line)
                    count += 1
            if count > before:
                await progress(cursor, None, lines[-1])
            # Only news ends a wait, so that watching a run which waits for a person does not spin.
            held = asked and (status in _AT_REST or bool(await runs.questions(run_id=handle.id)))
            return status.is_final or held or asyncio.get_running_loop().time() >= deadline

        await polled(is_time_to_tell, seconds + 5)
        state = await self._state(handle)
        return r.Watched(**dict(state), activity=list(lines), activity_left_out=count - len(lines), cursor=cursor)

    async def read(self, run: str, path: str | None, diff: bool, offset: int) -> r.Page:
        handle, store = await self._run(run), await self._client.store()
        if path and is_secret(path):
            raise BadInput(f"{path} has the name of a secret, so it is not sent to a model.")
        if diff:
            text = await changes.diff(store, self._client.settings, handle.id, None, path, hide=is_secret)
        elif path:
            return await self._file(handle.id, path.removeprefix("./"), offset)
        elif (state := await handle.get()).status.is_final:
            text = state.result or state.error or ""
        elif state.status == RunStatus.IDLE:
            row, _ = await store.runs.started(handle.id)
            text = (await store.transcripts.load(handle.id, LEAD_THREAD, row.execution or "")).answer
        else:
            raise BadInput(f"Run {handle.id} is {state.status}, and has no result yet. Call watch_run.")
        end = offset + r.LONGEST_TEXT
        return r.Page(text=text[offset:end], next_offset=end if end < len(text) else None)

    async def steer(self, run: str, text: str, agent: str | None) -> r.Receipt:
        is_logged = await (await self._run(run)).steer(text, agent)
        later = "It is stored, and reaches the agents once a worker takes it. Do not send it again."
        return r.Receipt(message="The agents get it with their next request." if is_logged else later)

    async def answer(self, question_id: str, text: str) -> r.Receipt:
        await self._client.stack.database_up()
        if not (question := await (await self._client.store()).runs.question(question_id)):
            raise NotFound(f"No question {question_id!r}. watch_run lists a run's open questions.")
        if question.kind in YES_OR_NO and meaning(question.kind, text) == APPROVE and not self._allow_approvals:
            raise BadInput(f"Only the user may approve this. Ask them to run `longshift approve {question.id}`.")
        answered = await self._client.answer(question_id, text, by=CALLER)
        return r.Receipt(message="Answered." if answered.closed_at else "Stored, until a worker takes it.")

    async def control(self, run: str, action: str) -> r.RunState:
        handle = await self._run(run)
        await {"pause": handle.pause, "resume": handle.resume, "cancel": handle.cancel}[action]()
        return await self._state(handle)

    async def _run(self, run: str) -> RunHandle:
        await self._client.stack.database_up()  # This process may outlive a `longshift down`.
        return await self._client.run(run)

    async def _state(self, handle: RunHandle) -> r.RunState:
        client, run = self._client, await handle.get()
        questions = await (await client.store()).runs.questions(run_id=run.id)
        is_stalled = client.settings.local_worker and not client.stack.status().running
        return state_of(run, questions, is_stalled=is_stalled, may_approve=self._allow_approvals)

    async def _key_for(self, digest: str) -> str:
        """A request without a key is its own key. Once its run is long over, that run's id makes the next one."""
        store, key = await self._client.store(), digest
        while (record := await store.idempotency.find(_KEY_OWNER, key)) and record.is_started:
            row, _ = await store.runs.row(record.run_id) or (None, None)
            if row and not (row.finished_at and datetime.now(UTC) - row.finished_at > _A_RETRY_WITHIN):
                break
            key = f"{digest} after {record.run_id}"
        return key

    def _inside_roots(self, written: str) -> Path:
        if written.isprintable() and self._roots:
            path = (self._roots[0] / os.path.expanduser(written)).resolve()  # noqa: PTH111 (never raises)
            if any(map(path.is_relative_to, self._roots)):
                return path
        allowed = ", ".join(map(str, self._roots)) or "none"
        raise BadInput(f"{written!r} is outside this server's folders ({allowed}). The user can add one with --root.")

    async def _file(self, run_id: str, path: str, offset: int) -> r.Page:
        """From the run's record, so no link is followed and later runs make no difference."""
        store = await self._client.store()
        known = await last_known(store.log, Snapshots(store, self._client.settings), run_id)
        if not (known and (entry := known.files.get(path)) and entry.kind == "file"):
            raise NotFound(f"Run {run_id} has no file {path!r}. Give a path relative to its workspace.")
        with (await store.blobs.fetch(entry.content)).open("rb") as file:
            file.seek(min(offset, entry.size))
            content, is_last = file.read(r.LONGEST_TEXT), not file.read(1)
        if b"\0" in content:
            raise BadInput(f"{path} is not UTF-8 text. It has {entry.size:,} bytes, in the run's workspace.")
        text, used = codecs.utf_8_decode(content, "replace", is_last)
        return r.Page(text=text, next_offset=None if is_last else offset + used)
