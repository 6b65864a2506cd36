"""Tools that speak rather than act."""

from .declaration import Arguments, Context, Effect, Result, tool


class Reply(Arguments):
    message: str


@tool(Reply, group=None, effect=Effect.READ_ONLY, quick=True, ends_thread=True)
async def reply(context: Context, arguments: Reply) -> Result:
    """End your work, with your answer or a short account of what you did."""
    return Result("Delivered.")
