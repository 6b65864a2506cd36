"""From a file to a stored run."""

import asyncio
import hashlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ....ontology import events as ev
from ....ontology.content import title_of
from ....ontology.errors import BadInput, Conflict
from ....ontology.imports import SOURCE_NAMES, ImportReport
from ....store.imports import ImportedRun
from . import pi
from .events import Translation, first_words
from .lines import File, read_file
from .tree import Session

if TYPE_CHECKING:
    from ...client import Longshift

_MOST_NAMED = 5


def read_session(file: File) -> Session:
    if file.lines and pi.is_header(file.lines[0].entry):
        return pi.read(file)
    from . import claude  # Its price list is slow to import.

    if any(claude.is_message(line.entry) for line in file.lines):
        return claude.read(file)
    if any(line.entry.get("type") == "message" and "message" in line.entry for line in file.lines):
        raise BadInput(f"{file.path}: looks like a Pi session, but its first line, the header, is missing or damaged.")
    damage = "".join(f" Line {bad.line} is unreadable: {bad.reason}" for bad in file.unreadable[:1])
    raise BadInput(f"{file.path}: holds no conversation of Pi, Claude Code or the Claude Agent SDK.{damage}")


async def import_transcript(client: "Longshift", path: Path) -> ImportReport:
    session = await asyncio.to_thread(lambda: read_session(read_file(path.absolute())))
    source = session.source
    digest = hashlib.sha256(source.session_id.encode()).hexdigest()
    run, store = f"{source.format}-{digest[:16]}", await client.store()
    async with store.imports.of(run) as place:
        imported, outcome = await place.earlier(), "unchanged"
        if not imported or _has_grown(session, imported, run):
            outcome = "updated" if imported else "imported"
            # Lists page by start, which forks of one session share to the millisecond.
            imported = await _write(place, session, timedelta(microseconds=int(digest, 16) % 1000))
    return ImportReport(
        id=run,
        outcome=outcome,
        source=source.model_copy(update={"imported_at": imported.source.imported_at}),
        counts=imported.counts,
        usage=(await store.runs.get(run)).usage,
        unreadable=[bad for file in session.files.values() for bad in file.unreadable],
        warnings=imported.warnings,
    )


def _has_grown(session: Session, earlier: ev.Imported, run: str) -> bool:
    """Only a transcript that holds all that was imported may replace it. Claude Code clears old files away."""
    files = session.files
    present = {name: extent for name, extent in earlier.files.items() if name in files}
    has_more = files.keys() != present.keys() or any(len(files[n].lines) > e.entries for n, e in present.items())
    is_intact = all(files[name].extent(extent.entries) == extent for name, extent in present.items())
    if not is_intact or (has_more and present.keys() != earlier.files.keys()):
        raise Conflict(
            f"{session.source.path}: its session is run {run} already, which holds entries that this copy lacks. "
            f"To import this copy instead, first `longshift delete {run}`."
        )
    return has_more


async def _write(place: ImportedRun, session: Session, offset: timedelta) -> ev.Imported:
    trees = [session.tree, *(subagent.tree for subagent in session.subagents)]
    times = [node.at for tree in trees for node in tree.nodes if node.at] or [datetime.now(UTC)]
    started, title = min(times) + offset, title_of(session.title) or title_of(first_words(session.tree))
    translation = Translation(session, started)
    await place.begin(title or f"A session of {SOURCE_NAMES[session.source.format]}", session.source, started)
    await place.write(translation.entries())

    named = {call.result.subagent for tree in trees for call in tree.calls if call.result and call.result.subagent}
    if missing := sorted(map(title_of, named - {subagent.id for subagent in session.subagents})):
        which = ", ".join(missing[:_MOST_NAMED]) + ", …" * (len(missing) > _MOST_NAMED)
        session.warnings.append(f"No file was found for these subagents, so their work is not counted: {which}.")
    imported = ev.Imported(
        source=session.source,
        files={name: file.extent() for name, file in session.files.items()},
        counts=translation.counts,
        unreadable=[bad for file in session.files.values() for bad in file.unreadable],
        warnings=session.warnings,
    )
    await place.end(imported, translation.ending(), max(*times, started))
    return imported
