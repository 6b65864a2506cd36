"""One model on one server: sending it a prompt and reading its streamed reply."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import httpx2
import openai
from cachetools import LRUCache, TTLCache

from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...ontology.runs import Usage
from ...settings import ServerKind, Settings, Slot
from .budget import BYTES_PER_TOKEN
from .capabilities import ModelFacts, ServerFacts, model_facts, server_facts
from .chat import ChatWire
from .discovery import Discovered, discover
from .failures import Outage, Overflow, classify
from .prices import cost_of
from .replies import Reply, parse_object, split_thinking, whole_characters
from .responses import ResponsesWire
from .wire import Prompt, Sampling, Wire

Watcher = Callable[[Reply], Awaitable[None]]

# No tokenizer packs text this tightly, so such a count means that the server dropped part of the prompt.
_IMPOSSIBLE_BYTES_PER_TOKEN = 10
_SMALLEST_REAL_WINDOW = 1024
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal|mmproj|content.{0,40}string", re.IGNORECASE)
# A server that ignores the output cap must not fill the worker's memory.
_LONGEST_REPLY_BYTES = 64 * 2**20


@dataclass
class Endpoint:
    client: openai.AsyncOpenAI
    slot: Slot
    agent: ev.Agent
    discovered: Discovered
    needs_a_price: bool = False
    has_a_fallback: bool = False
    has_answered: bool = False
    stands_in_for: Slot | None = None  # Set if it is a fallback.

    @property
    def model(self) -> ModelFacts:
        return model_facts(self.agent.model)

    @property
    def kind(self) -> ServerKind:
        return self.slot.server or self.discovered.kind

    @property
    def server(self) -> ServerFacts:
        return server_facts(self.kind)

    @property
    def native_tools(self) -> bool:
        if self.slot.native_tools is not None:
            return self.slot.native_tools
        return self.model.native_tools and self.discovered.native_tools

    @property
    def sees(self) -> bool:
        return self.discovered.sees if self.slot.vision is None else self.slot.vision

    @property
    def window(self) -> int | None:
        known = (self.slot.context_window, self.discovered.window, self.model.context_window)
        return min(filter(None, known), default=None)

    def __str__(self) -> str:
        return f"The model server at {urlsplit(self.slot.base_url).netloc.rpartition('@')[2]} ({self.agent.model})"

    async def ask(self, prompt: Prompt, watch: Watcher | None = None) -> Reply:
        """A model is taken to see until its server turns an image away."""
        if any(exchange.provider_state for exchange in prompt.exchanges):
            prompt = replace(prompt, exchanges=[e.as_sent_to(self.agent) for e in prompt.exchanges])
        if image_bytes := self.sees and sum(exchange.image_bytes for exchange in prompt.exchanges):
            try:
                return await self._ask(prompt, watch, image_bytes)
            except (LongshiftError, Outage) as error:
                if self.slot.vision or not _ABOUT_IMAGES.search(str(error)):
                    raise
                self.discovered.sees = False
        return await self._ask(prompt, watch, 0)

    async def _ask(self, prompt: Prompt, watch: Watcher | None, image_bytes: int) -> Reply:
        wire, sampling = self._wire_and_sampling()
        body = wire.encode(prompt, sampling)
        try:
            await self._stream(wire, body, watch)
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.body, error.response.headers, self.slot.api_key) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise Outage("stayed silent for too long (model_silence_seconds)", was_accepted=True) from None
        except openai.APIConnectionError as error:
            raise Outage(f"cannot be reached: {error.__cause__ or error}", unreachable=True) from None
        except openai.APIError as error:
            raise classify(None, error.body, {}, self.slot.api_key) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise Outage(f"broke off its reply: {error}", was_accepted=True) from None
        reply = self._checked(wire.reply, max(1, len(body) - image_bytes))
        self.has_answered = True
        return reply

    def _wire_and_sampling(self) -> tuple[Wire, Sampling]:
        model, server = self.model, self.server
        effort = model.effort(self.agent.reasoning_effort)
        takes_temperature = model.temperature == "always" or (model.temperature != "never" and not effort)
        sampling = Sampling(
            model=self.agent.model,
            temperature=self.agent.temperature if takes_temperature else None,
            effort=effort or (model.effort_off if server.can_switch_reasoning_off else None),
            output_cap=(server.has_responses and model.output_cap) or server.output_cap,
            effort_field=server.effort_field,
            sees=self.sees,
        )
        needs_responses = effort and model.reasons_in_responses_only and server.has_responses
        return ResponsesWire() if needs_responses else ChatWire(), sampling

    async def _stream(self, wire: Wire, body: bytes, watch: Watcher | None) -> None:
        # Posting ready-made bytes spares the client from walking the whole conversation on every turn.
        stream = await self.client.post(
            wire.path, cast_to=object, content=body, stream=True, stream_cls=openai.AsyncStream[object]
        )
        async with stream:
            if "event-stream" not in stream.response.headers.get("content-type", ""):
                return self._take_whole(wire, (await stream.response.aread()).decode(errors="replace"))
            async for chunk in stream:
                if isinstance(chunk, dict):
                    wire.take(chunk)
                if stream.response.num_bytes_downloaded > _LONGEST_REPLY_BYTES:
                    wire.reply.finish_reason = "length"
                    break
                if watch:
                    await watch(wire.reply)
        return None

    def _take_whole(self, wire: Wire, text: str) -> None:
        answer = parse_object(text) if text.strip() else {}
        if answer is None:
            raise LongshiftError("did not answer as a model server does. Check that the base URL ends in /v1.")
        if answer.get("error"):
            raise classify(None, answer, {}, self.slot.api_key)
        wire.take(answer)

    def _checked(self, reply: Reply, sent: int) -> Reply:
        said = len(reply.text) + len(reply.thinking) + sum(len(call.arguments) for call in reply.calls)
        if reply.finish_reason == "error" or not (reply.finish_reason or reply.usage.requests):
            if not said and self.server.empty_means_overflow:
                raise Overflow(None)
            raise Outage("broke off its reply", was_accepted=True)
        counted = reply.usage.input_tokens
        if self.server.truncates_silently and _SMALLEST_REAL_WINDOW <= counted < sent / _IMPOSSIBLE_BYTES_PER_TOKEN:
            raise Overflow(self.discovered.window or counted, reply.usage)
        if not counted:
            tokens = {"input_tokens": sent // BYTES_PER_TOKEN, "output_tokens": -(-said // BYTES_PER_TOKEN)}
            reply.usage = Usage(**tokens, requests=1, estimated_requests=1)
        cost = cost_of(reply.usage, self.agent.model, self.slot, self.kind)
        if cost is None and self.needs_a_price:
            raise LongshiftError(
                "has no known price, so budget.usd cannot be kept. Set usd_per_million_input on its slot."
            )
        reply.usage = reply.usage.model_copy(update={"cost_usd": cost or 0})

        may_be_open = bool(self.model.reasoning) and not reply.thinking
        thought, reply.text = split_thinking(whole_characters(reply.text), may_be_open=may_be_open)
        reply.thinking = whole_characters(reply.thinking) + thought
        for call in reply.calls:
            call.arguments = whole_characters(call.arguments)
        return reply


class Endpoints:
    """Shares connections, and what was discovered about each server, between the threads of a worker."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = httpx2.Timeout(settings.model_silence_seconds, connect=10)
        self._http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100))
        self._clients: LRUCache[tuple[str, str | None], openai.AsyncOpenAI] = LRUCache(256)
        self._discoveries: TTLCache[tuple[str, str], asyncio.Future[Discovered]] = TTLCache(256, ttl=60)

    async def open(self, slot: Slot, agent: ev.Agent) -> Endpoint:
        if (client := self._clients.get((slot.base_url, slot.api_key))) is None:
            client = self._clients[slot.base_url, slot.api_key] = openai.AsyncOpenAI(
                base_url=slot.base_url,
                api_key=slot.api_key or "none",  # Left empty, the client would send the worker's own key.
                max_retries=0,  # Temporal retries, durably.
                timeout=self._timeout,
                http_client=self._http,
            )
        if (discovery := self._discoveries.get((slot.base_url, agent.model))) is None:
            discovery = asyncio.ensure_future(discover(self._http, slot, agent.model))
            self._discoveries[slot.base_url, agent.model] = discovery
        return Endpoint(client, slot, agent, await asyncio.shield(discovery))

    def ask_again_next_time(self, endpoint: Endpoint) -> None:
        self._discoveries.pop((endpoint.slot.base_url, endpoint.agent.model), None)
