"""Joining two connections."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
CHUNK = 1 << 16


async def _pour(source: Stream, sink: Stream) -> None:
    try:
        while chunk := await source[0].read(CHUNK):
            sink[1].write(chunk)
            await sink[1].drain()
        sink[1].write_eof()
    except OSError:
        for _, writer in (source, sink):
            writer.transport.abort()


async def splice(near: Stream, far: Stream, opening: Callable[[], Awaitable[None]] | None = None) -> None:
    """Until both sides have ended. What `near` says waits for `opening`, which may raise to end both."""

    async def outward() -> None:
        if opening:
            await opening()
        await _pour(near, far)

    inward = asyncio.create_task(_pour(far, near))
    try:
        await outward()
        await inward
    finally:
        inward.cancel()
        for _, writer in (near, far):
            with suppress(OSError):
                writer.close()
