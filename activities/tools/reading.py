"""Tools that look at the workspace."""

import asyncio
import hashlib
import io
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from pydantic import Field

from ...ontology.files import printable
from ..sandbox.protocol import OUTPUTS, Mount
from ..sandbox.workbench import Workbench
from ..workspace.folder import Folder, Refused
from ..workspace.view import Mounted
from . import images
from .declaration import Arguments, Context, Effect, Result, tool

# Listed, but only looked into when asked for by name.
_BULKY = {".git", ".hg", ".venv", "venv", "node_modules", "__pycache__", ".mypy_cache", ".pytest_cache", ".tox"}
_SEARCH_SECONDS = 30


class ReadFile(Arguments):
    path: str
    offset: int | None = Field(default=None, ge=0, le=10**12)
    """The first line to show, counted from 1."""
    limit: int | None = Field(default=None, ge=1, le=10**12)
    """How many lines to show."""


class ListFiles(Arguments):
    path: str | None = None


class SearchFiles(Arguments):
    pattern: str = Field(min_length=1, max_length=2000)
    """A regular expression."""
    path: str | None = None


def _fitting(lines: Iterable[str], max_bytes: int) -> tuple[list[str], bool]:
    """The leading lines that fit, and whether any were left out. A first line that is too long is cut."""
    kept: list[str] = []
    for line in lines:
        size = len(line.encode()) + 1
        if size > max_bytes:
            return kept or [line.encode()[:max_bytes].decode(errors="ignore") + " [line cut]"], True
        kept.append(line)
        max_bytes -= size
    return kept, False


async def _locate(context: Context, written: str | None) -> tuple[Folder, str]:
    if written and PurePosixPath(written).is_relative_to(OUTPUTS) and "run_command" in context.agent.tools:
        bench = await Workbench.of(context.services, context.run, context.agent.sandbox)
        return (folder := Mounted(Mount(bench.sandbox.spec.outputs, OUTPUTS))), folder.locate(written)
    return context.view.locate(written or ".")


def _lines(folder: Folder, path: str, longest: int) -> Iterator[str]:
    """A file's lines, in constant memory: what a line has beyond `longest` characters is skipped."""
    with folder.open(path) as file:
        if b"\x00" in file.read(8192):
            raise Refused(f"{path} is not UTF-8 text.")
        file.seek(0)
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
        while line := text.readline(longest):
            yield line.removesuffix("\n")
            while line and not line.endswith("\n"):
                line = text.readline(1 << 20)


@tool(ReadFile, group="workspace", effect=Effect.READ_ONLY, quick=True)
async def read_file(context: Context, arguments: ReadFile) -> Result:
    """Read a text file, or look at an image."""
    folder, path = await _locate(context, arguments.path)
    first = max(arguments.offset or 1, 1)

    def read() -> Result:
        seen = {}
        with folder.open(path) as file:
            if folder.mount != OUTPUTS and file.seek(0, io.SEEK_END) <= context.services.settings.max_file_mb << 20:
                file.seek(0)
                seen[path] = hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]
            if path.lower().endswith(images.SUFFIXES):
                file.seek(0)
                caption, image = images.prepared(file)
                return Result(f"[{caption}]", seen=seen, images=[image])
        lines = islice(_lines(folder, path, context.max_bytes + 1), first - 1, None)
        shown, cut = _fitting(islice(lines, arguments.limit), context.max_bytes)
        if not shown:
            return Result("[The file is empty.]" if first == 1 else f"[There is no line {first}.]", seen=seen)
        if cut or next(lines, None) is not None:
            shown.append(f"[There is more. Go on with offset={first + len(shown)}.]")
        return Result("\n".join(shown), seen=seen)

    return await asyncio.to_thread(read)


def _worth_entering(path: str) -> bool:
    return path.rpartition("/")[2] not in _BULKY


@tool(ListFiles, group="workspace", effect=Effect.READ_ONLY, quick=True)
async def list_files(context: Context, arguments: ListFiles) -> Result:
    """List the files in the workspace, or below one folder, with their sizes."""
    folder, start = await _locate(context, arguments.path)

    def entries() -> Iterator[str]:
        for path, status in folder.walk(start, _worth_entering):
            if status and stat.S_ISDIR(status.st_mode):
                yield f"{printable(path)}/"
            elif status:
                yield f"{printable(path)} ({'link' if stat.S_ISLNK(status.st_mode) else f'{status.st_size} B'})"

    shown, cut = await asyncio.to_thread(_fitting, entries(), context.max_bytes)
    more = ["[There is more. List one folder at a time.]"] if cut else []
    return Result("\n".join(sorted(shown) + more) or "[No files.]")


@tool(SearchFiles, group="workspace", effect=Effect.READ_ONLY)
async def search_files(context: Context, arguments: SearchFiles) -> Result:
    """Find the lines that match a pattern, in the workspace or in one folder or file."""
    import regex

    folder, start = await _locate(context, arguments.path)
    deadline = time.monotonic() + _SEARCH_SECONDS
    try:
        pattern = regex.compile(arguments.pattern)
    except (regex.error, RecursionError) as error:
        raise Refused(f"The pattern is not a regular expression: {error}. Escape special characters.") from None

    def matches() -> Iterator[str]:
        own = folder.stat(start)
        walk = [(start, own)] if own and stat.S_ISREG(own.st_mode) else folder.walk(start, _worth_entering)
        for path in (path for path, status in walk if status and stat.S_ISREG(status.st_mode)):
            with suppress(Refused, PermissionError, FileNotFoundError):
                for number, line in enumerate(_lines(folder, path, 1 << 20), 1):
                    if (left := deadline - time.monotonic()) <= 0:
                        raise TimeoutError
                    if found := pattern.search(line, timeout=left, concurrent=len(line) > 20):
                        yield f"{printable(path)}:{number}: {line[max(0, found.start() - 100) :][:300]}"

    try:
        shown, cut = await asyncio.to_thread(_fitting, matches(), context.max_bytes)
    except TimeoutError:
        raise Refused(f"The search took over {_SEARCH_SECONDS} s. Narrow the path or the pattern.") from None
    return Result("\n".join(shown + ["[There is more. Narrow the search.]"] * cut) or "[No matches.]")
