"""Tools that reach a session's memory stores. A change is filed under its call, so a retry finds it."""

from collections.abc import Awaitable, Callable

from ...composition.managed.resources import AttachedStore
from ...ontology.errors import BadInput
from ...ontology.memory import AGENT
from ...store.log import RunIsOver
from ...store.memory.documents import Desk, Document
from ...store.memory.ledger import Author
from ..managed.attachments import attached_to
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool


class Read(Arguments):
    path: str
    """A document, or a folder to list."""
    offset: int = 0
    """In characters."""


class Write(Arguments):
    path: str
    content: str
    old_text: str | None = None
    """If given, content replaces only this passage, which must occur once."""


class Delete(Arguments):
    path: str


async def _locate(context: Context, path: str) -> tuple[AttachedStore, str]:
    stores = (await attached_to(context.services.store, context.run.id)).stores
    for store in stores:
        if f"{path}/".startswith(f"{store.mount_path}/"):
            return store, path.removeprefix(store.mount_path)
    raise Refused(f"That is in no memory store. Yours are: {', '.join(s.mount_path for s in stores) or 'none'}.")


async def _once(context: Context, path: str, change: Callable[[Desk, str, Document | None], Awaitable[object]]) -> None:
    run, store, (attached, inner) = context.run, context.services.store, await _locate(context, path)
    if attached.access == "read_only":
        raise Refused(f"{attached.mount_path} is read-only.")
    if (await store.runs.status(run.id)).is_final:
        raise RunIsOver(f"Run {run.id} has ended.")
    by = Author(AGENT + context.agent.id, run.id, f"{run.execution}/{context.identity}")
    try:
        await store.managed.live("memory_store", attached.memory_store_id)
        async with store.documents.desk(attached.memory_store_id, by) as desk:
            if not await desk.was_done():
                await change(desk, inner, await desk.at(inner))
    except BadInput as error:
        raise Refused(str(error)) from None


@tool(Read, group=None, effect=Effect.READ_ONLY, quick=True)
async def memory_store_read(context: Context, arguments: Read) -> Result:
    """Read a document of a memory store, or list all that are below a folder."""
    attached, inner = await _locate(context, arguments.path)
    try:
        shelf = await context.services.store.documents.shelf(attached.memory_store_id)
    except BadInput as error:
        raise Refused(str(error)) from None
    if document := await shelf.at(inner):
        text = document.content or "It is empty."
    else:
        below = [attached.mount_path + path for path in await shelf.paths() if path.startswith(f"{inner.rstrip('/')}/")]
        text = "\n".join(below) or "Nothing is there."
    start = max(arguments.offset, 0)
    part = text[start:].encode()[: max(context.max_bytes - 60, 100)].decode(errors="ignore")
    end = start + len(part)
    return Result(part + f"\n[There is more. Go on with offset={end}.]" * (end < len(text)))


@tool(Write, group=None, quick=True)
async def memory_store_write(context: Context, arguments: Write) -> Result:
    """Create or change a document of a memory store, for later sessions. Never keep a secret."""

    async def change(desk: Desk, path: str, old: Document | None) -> Document:
        content = arguments.content
        if arguments.old_text:
            if not old or old.content.count(arguments.old_text) != 1:
                raise Refused("old_text must occur exactly once in the document. Read it again.")
            content = old.content.replace(arguments.old_text, content)
        return await (desk.change(old, None, content) if old else desk.create(path, content))

    await _once(context, arguments.path, change)
    return Result("Saved.")


@tool(Delete, group=None, quick=True)
async def memory_store_delete(context: Context, arguments: Delete) -> Result:
    """Delete a document of a memory store."""

    async def change(desk: Desk, _path: str, old: Document | None) -> None:
        if not old:
            raise Refused("No document is there.")
        await desk.delete(old)

    await _once(context, arguments.path, change)
    return Result("Deleted.")


MEMORY_STORE_TOOLS = (memory_store_read, memory_store_write, memory_store_delete)
