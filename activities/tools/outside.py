"""Calls that act outside the sandbox, where nothing can be found again after a crash."""

import asyncio
from collections.abc import Awaitable, Callable

from ...ontology import events as ev
from ..models.narration import clipped
from ..workspace.folder import Refused
from .declaration import Context, Effect, Result

_TRIES = 3
_UNKNOWN = "Its outcome is unknown, and it was not made again. Check what it did before you repeat it."


class Interrupted(Exception):
    """The call was sent, and no answer came."""


async def perform(context: Context, effect: Effect, seconds: int, work: Callable[[], Awaitable[Result]]) -> Result:
    is_safe = effect is not Effect.UNREPEATABLE
    if not is_safe:
        mine = ev.ToolStarted(tool_use_id=context.tool_use_id)
        at = context.run.at(f"{context.tool_use_id}/started", context.transcript.thread)
        if (await context.services.log.append(at, mine))[0] is not mine:
            raise Refused(f"This call was started, but a crash cut it off. {_UNKNOWN}")
    patience, cause = min(seconds, context.seconds_left or seconds), ""
    for number in range(_TRIES if is_safe else 1):
        await asyncio.sleep(number / 2)
        try:
            async with asyncio.timeout(patience):
                return _fitted(await work(), context.max_bytes)
        except TimeoutError:
            cause = f"The call took over {patience:.0f} s."
            break
        except Interrupted as error:
            cause = f"The call was cut off: {error}."
    raise Refused(cause if effect is Effect.READ_ONLY else f"{cause} {_UNKNOWN}")


def _fitted(result: Result, max_bytes: int) -> Result:
    text = clipped(result.text, max_bytes) or "[No output.]"
    return Result(text, result.is_error, images=result.images, change=result.change)
