"""What a run changed, read from the recorded versions of its files."""

import io
from difflib import unified_diff

from ..activities.workspace.snapshots import Snapshots, differing_paths
from ..ontology import events as ev
from ..ontology.errors import BadInput
from ..ontology.files import Entry, printable
from ..ontology.runs import StepKind
from ..ontology.views import FileVersion
from ..settings import Settings
from ..store.blobs import Blobs
from ..store.database import Store
from ..store.log import Position, first, only

_LARGEST_COMPARED = 2**20


def _text(blobs: Blobs, digest: str | None) -> list[str] | None:
    """None for content that cannot be shown."""
    if digest is None:
        return []
    if not blobs.path(digest).exists() or blobs.path(digest).stat().st_size > _LARGEST_COMPARED:
        return None
    content = blobs.path(digest).read_bytes()
    return None if b"\x00" in content else [line.decode(errors="replace") for line in io.BytesIO(content)]


def _hunks(path: str, before: list[str] | None, after: list[str] | None, *, existed: bool, exists: bool = True) -> str:
    names = f"a/{path}" if existed else "/dev/null", f"b/{path}" if exists else "/dev/null"
    if before is None or after is None:
        return f"Binary files {names[0]} and {names[1]} differ\n"
    lines = unified_diff(before, after, *names)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


async def diff(store: Store, settings: Settings, run_id: str, step: int | None) -> str:
    log, snapshots = store.log, Snapshots(store, settings)
    if step is None:
        start = await log.at(Position(run_id, None, "workspace"))
        end = await log.at(Position(run_id, None, "final-workspace"))
        end = end or [item.event for item in await log.about(run_id, "workspace.recorded", newest=1)]
    else:
        run, attempts = await store.runs.get(run_id), []
        for attempt in (a for a in run.steps if a.finished_at and (a.kind == StepKind.PLAN_STEP or not run.plan)):
            began = await log.at(Position(run_id, attempt.thread_id, "begin"))
            attempts += [(attempt.thread_id, began)] * (only(began, ev.StepStarted).step_number == step)
        start, end = (
            (attempts[0][1], await log.at(Position(run_id, attempts[-1][0], "stopped"))) if attempts else ([], [])
        )
    recorded = [event.snapshot for events in (start, end) if (event := first(events, ev.WorkspaceRecorded))]
    if len(recorded) != 2:
        raise BadInput(f"Run {run_id} has recorded no files" + f" for a step {step}" * (step is not None) + ".")
    if not store.blobs.path(recorded[0]).exists():
        raise BadInput(f"The files of run {run_id} are on another host. Run this command there.")
    before, after = [await snapshots.manifest(snapshot) for snapshot in recorded]
    return "".join(
        _patch(store.blobs, path, before.get(path), after.get(path)) for path in differing_paths(before, after)
    )


def _git_mode(entry: Entry | None) -> str | None:
    if entry is None or entry.kind not in ("file", "link"):
        return None
    return "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"


def _patch(blobs: Blobs, path: str, old: Entry | None, new: Entry | None) -> str:
    """In git's form, which can also say that a file is empty, executable or a link."""
    was, now, path = _git_mode(old), _git_mode(new), printable(path)
    if was and now and old and new and old.kind != new.kind:
        return _patch(blobs, path, old, None) + _patch(blobs, path, None, new)
    sides = [entry if mode else None for entry, mode in ((old, was), (new, now))]
    texts = ([e.content] if e and e.kind == "link" else _text(blobs, e and e.content) for e in sides)
    modes = (
        f"new file mode {now}\n"
        if not was
        else f"deleted file mode {was}\n"
        if not now
        else f"old mode {was}\nnew mode {now}\n"
    )
    is_same = sides[0] and sides[1] and sides[0].content == sides[1].content
    body = modes * (was != now) + ("" if is_same else _hunks(path, *texts, existed=bool(was), exists=bool(now)))
    return body and f"diff --git a/{path} b/{path}\n{body}"


async def versions(store: Store, run_id: str, path: str | None) -> list[FileVersion]:
    counts: dict[str, int] = {}
    found = []
    for item in await store.log.artifacts(run_id):
        written = only([item.event], ev.ArtifactWritten)
        counts[written.path] = counts.get(written.path, 0) + 1
        if path is None or written.path == path.removeprefix("./"):
            texts = (_text(store.blobs, digest) for digest in (written.previous_digest, written.digest))
            changes = _hunks(written.path, *texts, existed=bool(written.previous_digest))
            place = {"version": counts[written.path], "thread_id": item.thread_id, "written_at": item.processed_at}
            found.append(FileVersion.model_validate(dict(written) | place | {"diff": changes}))
    return found
