"""Tools that change a file. They only work out the new content; `changes.py` applies it."""

import asyncio
import hashlib

from ...ontology import events as ev
from ...ontology.runs import StepKind
from ...ontology.syntax import syntax_error
from ...store.log import only
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, FileChange, Result, tool
from .replacing import replace_once


class WriteFile(Arguments):
    path: str
    content: str


class EditFile(Arguments):
    path: str
    old_text: str
    """A passage that occurs exactly once in the file."""
    new_text: str


def _current(context: Context, written: str) -> tuple[str, bytes | None]:
    (folder, path), limit = context.view.locate_to_write(written), context.services.settings.max_file_mb
    if written.rstrip().endswith("/"):
        raise Refused(f"{written} names a folder. Folders are made as files are written into them.")
    try:
        with folder.open(path) as file:
            content = file.read((limit << 20) + 1)
    except FileNotFoundError:
        return path, None
    if len(content) > limit << 20:
        raise Refused(f"{path} is over {limit} MB (max_file_mb). Change it with a command.")
    return path, content


def _syntax_note(path: str, content: str) -> str:
    return f" Warning: it is not valid: {error}." if (error := syntax_error(path, content)) else ""


async def replacing_whole(context: Context, written: str, content: bytes) -> FileChange:
    """Refused where it would wipe out a change that this agent has not seen."""
    path, old = await asyncio.to_thread(_current, context, written)
    previous, transcript = None if old is None else hashlib.sha256(old).hexdigest(), context.transcript
    if previous and transcript.seen.get(path) != previous:
        for last in (await context.services.log.last_writes(context.run.id, [path])).values():
            author = only([last.event], ev.ArtifactWritten).agent_id
            meanwhile = last.thread_id != transcript.thread and last.seq > transcript.first_seq
            sibling = last.thread_id != transcript.thread and transcript.start.kind == StepKind.SUBAGENT
            if author != transcript.agent.id or meanwhile or sibling:
                raise Refused(f"{author} changed {path}, and you have not read it since. Read it first.")
    return FileChange(path, content, old)


@tool(WriteFile, group="workspace", effect=Effect.FILE_CHANGE, quick=True)
async def write_file(context: Context, arguments: WriteFile) -> Result:
    """Create a file, or replace all of its content."""
    change = await replacing_whole(context, arguments.path, arguments.content.encode())
    note = _syntax_note(change.path, arguments.content)
    return Result(f"Wrote {change.path} ({len(change.content)} bytes).{note}", change=change)


@tool(EditFile, group="workspace", effect=Effect.FILE_CHANGE, quick=True)
async def edit_file(context: Context, arguments: EditFile) -> Result:
    """Replace one passage of a file."""

    def edit() -> Result:
        path, old = _current(context, arguments.path)
        if old is None:
            raise Refused(f"{path} does not exist. Create it with write_file.")
        # Bytes that are not UTF-8 pass through unchanged.
        text, diff = replace_once(old.decode(errors="surrogateescape"), arguments.old_text, arguments.new_text)
        change = FileChange(path, text.encode(errors="surrogateescape"), old)
        return Result(f"Edited {path}.{_syntax_note(path, text)} {diff}", change=change)

    return await asyncio.to_thread(edit)
