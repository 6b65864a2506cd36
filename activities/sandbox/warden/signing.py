"""Adding credentials on the way out. For their hosts alone, the warden answers in the host's name and asks it anew."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import h11
import httpx2

from ....ontology.credentials import Credential, Scrubber, headers_for
from ...network.requests import send_to
from ...network.trust import verification
from ..relay.streams import CHUNK, Stream
from .certificates import Authority

_PER_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"te", b"upgrade", b"expect", b"host"}


class _Conversation:
    def __init__(self, stream: Stream) -> None:
        self._reader, self._writer = stream
        self.http = h11.Connection(h11.SERVER)

    async def hear(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if self.http.they_are_waiting_for_100_continue:
                await self.say(h11.InformationalResponse(status_code=100, headers=[]))
            self.http.receive_data(await self._reader.read(CHUNK))
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.hear(), h11.Data):
            yield bytes(event.data)

    async def say(self, *events: h11.Event) -> None:
        self._writer.writelines(self.http.send(event) or b"" for event in events)
        await self._writer.drain()


class Signer:
    def __init__(self, folder: Path, credentials: Callable[[], Sequence[Credential]]) -> None:
        authority = Authority(folder)
        self.authority, self._context_for = authority.certificate, lru_cache(100)(authority.context_for)
        self._credentials = credentials

    async def serve(self, near: Stream, scheme: str, host: str, port: int, addresses: list[str]) -> None:
        if scheme == "https":
            await near[1].start_tls(self._context_for(host))
        talk, url = _Conversation(near), httpx2.URL(scheme=scheme, host=host, port=port, path="/")
        patience = httpx2.Timeout(None, connect=15)
        async with httpx2.AsyncClient(verify=verification(), trust_env=False, timeout=patience) as http:
            with suppress(h11.ProtocolError, httpx2.HTTPError):
                while isinstance(request := await talk.hear(), h11.Request) and request.target.startswith(b"/"):
                    await self._forward(talk, request, http, url, addresses)
                    talk.http.start_next_cycle()

    async def _forward(
        self, talk: _Conversation, request: h11.Request, http: httpx2.AsyncClient, url: httpx2.URL, addresses: list[str]
    ) -> None:
        has_body = {b"content-length", b"transfer-encoding"} & {name for name, _ in request.headers}
        scrubber, body = Scrubber(self._credentials()), talk.body() if has_body else None
        if not has_body:
            await talk.hear()
        headers = httpx2.Headers([(name, value) for name, value in request.headers if name not in _PER_HOP])
        headers.update(headers_for(self._credentials(), url.scheme, url.raw_host.decode(), url.port, headers))
        headers["accept-encoding"] = "identity"  # The answer must be readable, to be scrubbed.
        try:
            answer = await send_to(http, addresses, request.method.decode(), url, headers, body, request.target)
        except httpx2.HTTPError as error:
            cause = scrubber.whole(f"Longshift could not pass this request on: {error!r}\n".encode())
            refusal = h11.Response(status_code=502, headers=[("connection", "close")])
            return await talk.say(refusal, h11.Data(cause), h11.EndOfMessage())

        decoded = {b"content-encoding", b"content-length"} if "content-encoding" in answer.headers else set()
        kept = [(n, scrubber.whole(v)) for n, v in answer.headers.raw if n.lower() not in _PER_HOP | decoded]
        await talk.say(h11.Response(status_code=answer.status_code, headers=kept))
        async for chunk in answer.aiter_bytes():
            await talk.say(h11.Data(scrubber.feed(chunk)))
        return await talk.say(h11.Data(scrubber.rest()), h11.EndOfMessage())
