"""No peer, but a floor: what Longshift's promises require of each turn, and nothing else.

A regular activity streams the reply and commits it. A local one syncs the file and its copy, and commits the result.
Nothing is read back or checked, so a retry would repeat its effect. There is no admission, snapshot or gate.
"""

import asyncio
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import asyncpg
import uvloop
from openai import AsyncOpenAI, AsyncStream
from temporalio import activity, workflow

from ..workload import MODEL, text
from .on_temporal import TIMEOUT, serve_workflow

_OPTIONS = json.dumps({"model": MODEL, "stream": True, "tools": []}).encode()[:-1]


def _write_durably(file: Path, content: bytes) -> None:
    with (draft := file.with_suffix(".draft")).open("wb") as written:
        written.write(content)
        written.flush()
        os.fsync(written.fileno())
    draft.replace(file)
    os.fsync(folder := os.open(file.parent, os.O_RDONLY))
    os.close(folder)


class Turns:
    def __init__(self, pool: asyncpg.Pool, folder: Path) -> None:
        self._pool, self._folder, self._client = pool, folder, AsyncOpenAI(max_retries=0)
        self._messages: dict[str, list[str]] = {}
        self._calls: dict[str, dict[str, str]] = {}

    @activity.defn
    async def model_turn(self, task: str) -> str | None:
        messages = self._messages.setdefault(task, [json.dumps({"role": "user", "content": task})])
        body, reply = b'%s,"messages":[%s]}' % (_OPTIONS, ",".join(messages).encode()), dict[str, Any]()
        async for chunk in await self._client.post(
            "/chat/completions", cast_to=object, content=body, stream=True, stream_cls=AsyncStream[Any]
        ):
            for choice in chunk["choices"]:
                reply |= choice["delta"]
        await self._commit(task, reply)
        if "tool_calls" not in reply:
            return reply["content"]
        self._calls[task] = json.loads(reply["tool_calls"][0]["function"]["arguments"])
        return None

    @activity.defn
    async def tool_call(self, task: str) -> None:
        call = self._calls.pop(task)
        content = call["content"].encode()
        names = Path(call["path"]).name, hashlib.sha256(content).hexdigest()
        await asyncio.to_thread(lambda: [_write_durably(self._folder / name, content) for name in names])
        await self._commit(task, {"role": "tool", "content": text(call["path"])})

    async def _commit(self, task: str, message: dict[str, Any]) -> None:
        (messages := self._messages[task]).append(json.dumps(message))
        await self._pool.execute("INSERT INTO messages VALUES ($1, $2, $3)", task, len(messages), messages[-1])


@workflow.defn
class Writer:
    @workflow.run
    async def run(self, task: str, _carried: None) -> str:
        limit = {"start_to_close_timeout": TIMEOUT}
        while not (said := await workflow.execute_activity_method(Turns.model_turn, task, **limit)):
            await workflow.execute_local_activity_method(Turns.tool_call, task, **limit)
        return said


async def main() -> None:
    async def keep_session(_connection: object) -> None:
        """Spares a round trip."""

    async with asyncpg.create_pool(os.environ["DATABASE_URL"], reset=keep_session) as pool:
        await pool.execute("CREATE TABLE messages (task text, number int, body text, PRIMARY KEY (task, number))")
        turns = Turns(pool, Path(tempfile.mkdtemp(dir=os.environ["LONGSHIFT_HOME"])))
        await serve_workflow([], Writer, [turns.model_turn, turns.tool_call])


if __name__ == "__main__":
    uvloop.run(main())
