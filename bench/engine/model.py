"""The scripted model: an OpenAI-compatible server in a process of its own, which never parses a prompt."""

import asyncio
import json
import socket
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import aiohttp
import uvloop
from aiohttp import web

from .workload import DONE, MODEL, Job, text

_EDGE = 4096  # A request's options come before its messages or after them.


class Request(NamedTuple):
    arrived: float
    answered: float
    is_summary: bool
    prompt: str | None


@dataclass(frozen=True)
class Model:
    address: str

    @property
    def url(self) -> str:
        return f"{self.address}/v1"

    async def learn_plan(self, lead: Job, steps: list[dict[str, Any]]) -> None:
        """What this job answers when it is offered `create_plan`."""
        async with aiohttp.request("PUT", f"{self.address}/plans/{lead.name}", json=steps, raise_for_status=True):
            pass

    async def requests(self, job: Job) -> list[Request]:
        async with aiohttp.request("GET", f"{self.address}/requests/{job.name}") as response:
            return [Request(*fields) for fields in await response.json()]


@asynccontextmanager
async def scripted_model() -> AsyncIterator[Model]:
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        handle = listener.fileno()
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", __name__, str(handle), pass_fds=[handle])
        try:
            yield Model(f"http://127.0.0.1:{listener.getsockname()[1]}")
        finally:
            process.kill()
            await process.wait()


def _message(job: Job, turn: int) -> dict[str, Any]:
    if turn >= job.turns:
        return {"content": DONE}
    path = job.path(turn)
    if "ask" in job.flags:
        function = {"name": "ask_operator", "arguments": json.dumps({"question": job.content(turn)[:80]})}
    else:
        function = {"name": "write_file", "arguments": json.dumps({"path": path, "content": job.content(turn)})}
    return _calling(function, turn) | ({"content": text(f"about {path}")} if "talk" in job.flags else {})


def _calling(function: dict[str, str], turn: int) -> dict[str, Any]:
    return {
        "content": None,
        "tool_calls": [{"index": 0, "id": f"call_{turn}", "type": "function", "function": function}],
    }


def _response(message: dict[str, Any], prompt_bytes: int, *, streamed: bool) -> web.Response:
    tokens = prompt_bytes // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": 500, "total_tokens": tokens + 500}
    head = {"id": f"reply-{time.time_ns()}", "created": int(time.time()), "model": MODEL}
    message, finish = {"role": "assistant", **message}, "tool_calls" if "tool_calls" in message else "stop"
    if not streamed:
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    frames = [*(json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), "[DONE]"]
    return web.Response(text="".join(f"data: {frame}\n\n" for frame in frames), content_type="text/event-stream")


def _application() -> web.Application:
    seen: defaultdict[str, list[Request]] = defaultdict(list)
    plans: dict[str, str] = {}

    async def complete(http: web.Request) -> web.Response:
        prompt = await http.read()
        arrived, options = time.time(), (prompt[:_EDGE] + prompt[-_EDGE:]).replace(b" ", b"")
        if not (job := Job.named_in(prompt)):
            return web.json_response({"error": {"message": "The prompt names no job."}}, status=400)
        is_summary = b'"tools":' not in options
        message = {"content": "Wrote numbered files."} if is_summary else _message(job, job.turn_of(prompt))
        if job.name in plans and b'"name":"create_plan"' in options:
            message = _calling({"name": "create_plan", "arguments": plans[job.name]}, 0)
        if job.latency:
            await asyncio.sleep(job.latency)
        seen[job.name].append(
            Request(arrived, time.time(), is_summary, prompt.decode() if "keep" in job.flags else None)
        )
        return _response(message, len(prompt), streamed=b'"stream":true' in options)

    async def requests(http: web.Request) -> web.Response:
        return web.json_response(seen[http.match_info["job"]])

    async def learn_plan(http: web.Request) -> web.Response:
        plans[http.match_info["job"]] = json.dumps({"goal": "The files.", "steps": await http.json()})
        return web.Response()

    application = web.Application(client_max_size=2**28)
    application.router.add_post("/v1/chat/completions", complete)
    application.router.add_get("/requests/{job}", requests)
    application.router.add_put("/plans/{job}", learn_plan)
    return application


if __name__ == "__main__":
    inherited = socket.socket(fileno=int(sys.argv[1]))
    web.run_app(_application(), sock=inherited, backlog=2048, print=None, access_log=None, loop=uvloop.new_event_loop())
