"""A scripted OpenAI-compatible server, so that tests run the real client.

It is as strict as the strictest real servers: calls and results must pair up, and past arguments must parse.
"""

import asyncio
import inspect
import itertools
import json
import re
import threading
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None
    usage: dict | None = None


@dataclass
class Stream:
    """Chunks sent as they are. With `broken`, the connection is cut after the last.

    A `threading.Event` among them holds the rest back until it is set.
    """

    chunks: list
    broken: bool = False


@dataclass
class Fail:
    status: int
    body: dict | str
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Say(calls=[(name, json.dumps(arguments))])


def write(path, content="text\n"):
    return call("write_file", path=path, content=content)


def shell(command, **more):
    return call("run_command", command=command, **more)


def plan(*steps):
    """Each step is an agent, a description, and any other arguments."""
    listed = [{"agent_id": agent, "description": words, **dict(*more)} for agent, words, *more in steps]
    return call("create_plan", goal="The goal.", steps=listed)


def findings(*met):
    """A reviewing model's answer."""
    listed = [{"number": n, "evidence": f"evidence {n}", "met": is_met} for n, is_met in enumerate(met, 1)]
    return json.dumps({"criteria": listed})


def after(seconds, reply):
    async def slowly(request):
        await asyncio.sleep(seconds)
        return reply

    return slowly


def by_turn(*replies):
    return lambda request: replies[min(request.turn, len(replies) - 1)]


def together(*replies):
    return Say(calls=[one for reply in replies for one in reply.calls])


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def in_turn(*replies):
    """For one turn that is requested several times: each reply once, then the last for ever."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(remaining)


class Request:
    def __init__(self, path, headers, raw):
        self.path, self.headers, self.raw = path, headers, raw
        self.body = json.loads(raw)
        self.messages = self.body.get("messages") or self.body["input"]
        self.system, self.task = (message["content"] for message in self.messages[:2])

    @property
    def agent(self):
        """Nodes without a system prompt are introduced by their id."""
        if self.system.startswith("You summarise"):
            return "summariser"
        return re.match(r"You are (?:an? |the )?([\w-]+)", self.system)[1]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def is_retry(self):
        return "An earlier attempt was not accepted" in self.task

    @property
    def turn(self):
        return sum(m.get("role") == "assistant" or m.get("type") == "function_call" for m in self.messages)

    @property
    def results(self):
        """The results of the last reply's calls."""
        return [m["content"] for m in itertools.takewhile(lambda m: m["role"] == "tool", self.messages[::-1])][::-1]

    def complaint(self):
        awaited = []
        for message in self.body.get("messages", ()):
            if message["role"] == "tool":
                if message["tool_call_id"] not in awaited:
                    return Fail(400, "a result has no call")
                awaited.remove(message["tool_call_id"])
            elif awaited:
                break
            for past in message.get("tool_calls", ()):
                try:
                    json.loads(past["function"]["arguments"])
                except ValueError:
                    return Fail(500, "a past call's arguments do not parse")
                awaited.append(past["id"])
        return Fail(400, "a call has no result") if awaited else None


class Script:
    """Replies by agent and turn. A key `AGENT again` serves that agent's later attempts, and `*` anyone else."""

    def __init__(self, url):
        self.url = url
        self.replies, self.pages = {}, {}
        self.requests, self.mistakes, self._used = [], [], set()

    def on(self, agent, *replies):
        self.replies[agent] = list(replies)

    def always(self, agent, reply):
        self.replies[agent] = reply

    def of(self, agent):
        return [request for request in self.requests if request.agent == agent]

    def unused(self):
        listed = {
            (key, n) for key, replies in self.replies.items() if isinstance(replies, list) for n in range(len(replies))
        }
        return sorted(listed - self._used)

    async def answer(self, request):
        self.requests.append(request)
        key = (
            f"{request.agent} again" if request.is_retry and f"{request.agent} again" in self.replies else request.agent
        )
        reply = request.complaint() or self.replies.get(key, self.replies.get("*"))
        if isinstance(reply, list):
            self._used.add((key, request.turn))
            reply = reply[request.turn] if request.turn < len(reply) else None
        if reply is None or request.complaint():
            self.mistakes.append(f"{key}, turn {request.turn}: {reply.body if reply else 'no reply is scripted'}")
            return Fail(400, self.mistakes[-1])
        while callable(reply):
            reply = reply(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        return Say(reply) if isinstance(reply, str) else reply


def _chunks(say, request):
    def halves(text):
        return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))

    chunks = [delta(content=part) for part in halves(say.text)]
    for index, (name, arguments) in enumerate(say.calls):
        chunks.append(delta(tool_calls=[{"index": index, "id": f"call_{index}", "function": {"name": name}}]))
        chunks += [delta(tool_calls=[{"index": index, "function": {"arguments": part}}]) for part in halves(arguments)]
    usage = say.usage or {"prompt_tokens": len(request.raw) // 4, "completion_tokens": 10}
    return [*chunks, delta(say.finish or ("tool_calls" if say.calls else "stop")), {"choices": [], "usage": usage}]


class ModelServer:
    """Runs in a thread of its own, so that tests may block on the command line."""

    def __init__(self):
        self._scripts = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._runner = asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    async def _listen(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes([web.post("/{script}/v1/{path:.*}", self._complete), web.get("/{script}/{path:.*}", self._page)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    def script(self):
        name = f"s{len(self._scripts)}"
        self._scripts[name] = self._scripts["newest"] = Script(self._url_of(name))
        return self._scripts[name]

    @property
    def url(self):
        """Serves whichever script is newest, for a worker's default slot."""
        return self._url_of("newest")

    def _url_of(self, name):
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/{name}/v1"

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _page(self, http):
        page = self._scripts[http.match_info["script"]].pages.get("/" + http.match_info["path"])
        return web.Response(status=404) if page is None else web.json_response(page)

    async def _complete(self, http):
        request = Request(http.match_info["path"], http.headers, await http.read())
        reply = await self._scripts[http.match_info["script"]].answer(request)
        if isinstance(reply, Fail):
            body = {"error": {"message": reply.body}} if isinstance(reply.body, str) else reply.body
            return web.json_response(body, status=reply.status, headers=reply.headers)
        stream = Stream(_chunks(reply, request)) if isinstance(reply, Say) else reply
        frames = [
            c if isinstance(c, threading.Event) else b"data: %s\n\n" % json.dumps(c).encode() for c in stream.chunks
        ]
        frames += [] if stream.broken else [b"data: [DONE]\n\n"]
        if not stream.broken and all(isinstance(frame, bytes) for frame in frames):
            return web.Response(body=b"".join(frames), content_type="text/event-stream")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for frame in frames:
            if isinstance(frame, bytes):
                await response.write(frame)
            while isinstance(frame, threading.Event) and not frame.is_set():
                await asyncio.sleep(0.01)
        if stream.broken:
            http.transport.close()
        return response
