"""Tools that change a file. They only work out the new content; `changes.py` applies it."""

import asyncio
import hashlib

from ...ontology.syntax import syntax_error
from ..workspace.folder import Refused, in_git
from .declaration import Arguments, Context, Effect, FileChange, Result, tool
from .replacing import replace_once

SYNTAX_WARNING = "Warning: it does not parse"


class WriteFile(Arguments):
    path: str
    content: str


class EditFile(Arguments):
    path: str
    old_text: str
    """A passage that occurs exactly once in the file."""
    new_text: str


def _current(context: Context, written: str) -> tuple[str, bytes | None]:
    folder, limit = context.run.folder, context.services.settings.max_file_mb
    path = folder.locate(written)
    if in_git(path) or in_git(written):
        raise Refused(".git is read-only.")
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
    return f" {SYNTAX_WARNING}: {error}." if (error := syntax_error(path, content)) else ""


@tool(WriteFile, group="workspace", effect=Effect.FILE_CHANGE, quick=True)
async def write_file(context: Context, arguments: WriteFile) -> Result:
    """Create a file, or replace all of its content."""
    path, old = await asyncio.to_thread(_current, context, arguments.path)
    previous = None if old is None else hashlib.sha256(old).hexdigest()
    if previous and context.transcript.seen.get(path) != previous:
        last = await context.services.log.last_write(context.run.id, path)
        if last and last.agent_id != context.transcript.agent.id:
            raise Refused(f"{last.agent_id} changed {path}, and you have not read it since. Read it first.")
    content = arguments.content.encode()
    note = _syntax_note(path, arguments.content)
    return Result(f"Wrote {path} ({len(content)} bytes).{note}", change=FileChange(path, content, previous))


@tool(EditFile, group="workspace", effect=Effect.FILE_CHANGE, quick=True)
async def edit_file(context: Context, arguments: EditFile) -> Result:
    """Replace one passage of a file."""

    def edit() -> Result:
        path, old = _current(context, arguments.path)
        if old is None:
            raise Refused(f"{path} does not exist. Create it with write_file.")
        # Bytes that are not UTF-8 pass through unchanged.
        text, diff = replace_once(old.decode(errors="surrogateescape"), arguments.old_text, arguments.new_text)
        change = FileChange(path, text.encode(errors="surrogateescape"), hashlib.sha256(old).hexdigest())
        return Result(f"Edited {path}.{_syntax_note(path, text)} {diff}", change=change)

    return await asyncio.to_thread(edit)
