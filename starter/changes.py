"""What a run changed, read from the recorded versions of its files."""

import io
from collections import Counter
from collections.abc import Callable
from difflib import unified_diff

from ..activities.workspace.last_known import last_known
from ..activities.workspace.snapshots import Snapshots, differing_paths
from ..ontology import events as ev
from ..ontology.errors import BadInput
from ..ontology.files import Entry, Manifest, git_mode, printable
from ..ontology.runs import StepKind
from ..ontology.views import FileVersion
from ..settings import Settings
from ..store.blobs import Blobs, MissingBlob
from ..store.database import Store
from ..store.log import Position, first, only

_LARGEST_COMPARED = 2**20


async def _text(blobs: Blobs, digest: str | None, size: int = 0) -> list[str] | None:
    """None for content that cannot be shown. A known size saves downloading what is too large."""
    if digest is None:
        return []
    if size > _LARGEST_COMPARED or (file := await blobs.fetch(digest)).stat().st_size > _LARGEST_COMPARED:
        return None
    content = file.read_bytes()
    return None if b"\x00" in content else [line.decode(errors="replace") for line in io.BytesIO(content)]


def _hunks(path: str, before: list[str] | None, after: list[str] | None, *, existed: bool, exists: bool = True) -> str:
    names = f"a/{path}" if existed else "/dev/null", f"b/{path}" if exists else "/dev/null"
    if before is None or after is None:
        return f"Binary files {names[0]} and {names[1]} differ\n"
    lines = unified_diff(before, after, *names)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


async def diff(
    store: Store,
    settings: Settings,
    run_id: str,
    step: int | None,
    path: str | None = None,
    hide: Callable[[str], bool] = lambda _: False,
) -> str:
    await store.runs.refuse_imported(run_id, "recorded files")
    snapshots = Snapshots(store, settings)
    before, after = await (
        ends_of_run(store, snapshots, run_id) if step is None else _ends_of_step(store, snapshots, run_id, step)
    )
    paths = [one for one in differing_paths(before, after) if path is None or printable(one) == path.removeprefix("./")]
    return "".join([await _patch(store.blobs, one, before.get(one), after.get(one)) for one in paths if not hide(one)])


async def ends_of_run(store: Store, snapshots: Snapshots, run_id: str) -> tuple[Manifest, Manifest]:
    start = first(await store.log.at(Position(run_id, None, "workspace")), ev.WorkspaceRecorded)
    if not (start and (known := await last_known(store.log, snapshots, run_id))):
        raise BadInput(f"Run {run_id} has recorded no files.")
    return await snapshots.manifest(start.snapshot), known.files


async def _ends_of_step(store: Store, snapshots: Snapshots, run_id: str, step: int) -> tuple[Manifest, Manifest]:
    log, run, attempts = store.log, await store.runs.get(run_id), []
    for attempt in (a for a in run.steps if a.finished_at and (a.kind == StepKind.PLAN_STEP or not run.plan)):
        began = await log.at(Position(run_id, attempt.thread_id, "begin"))
        attempts += [(attempt.thread_id, began)] * (only(began, ev.StepStarted).step_number == step)
    stopped = await log.at(Position(run_id, attempts[-1][0], "stopped")) if attempts else []
    if not (end := first(stopped, ev.WorkspaceRecorded)):
        raise BadInput(f"Run {run_id} has recorded no files for a step {step}.")
    start = only(attempts[0][1], ev.WorkspaceRecorded)
    return await snapshots.manifest(start.snapshot), await snapshots.manifest(end.snapshot)


async def _lines(blobs: Blobs, entry: Entry | None) -> list[str] | None:
    if entry is None:
        return []
    return [entry.content] if entry.kind == "link" else await _text(blobs, entry.content, entry.size)


async def _patch(blobs: Blobs, path: str, old: Entry | None, new: Entry | None) -> str:
    """In git's form, which can also say that a file is empty, executable or a link."""
    was, now, path = git_mode(old), git_mode(new), printable(path)
    if was and now and old and new and old.kind != new.kind:
        return await _patch(blobs, path, old, None) + await _patch(blobs, path, None, new)
    sides = [entry if mode else None for entry, mode in ((old, was), (new, now))]
    modes = (
        f"new file mode {now}\n"
        if not was
        else f"deleted file mode {was}\n"
        if not now
        else f"old mode {was}\nnew mode {now}\n"
    )
    is_same = sides[0] and sides[1] and sides[0].content == sides[1].content
    body = modes * (was != now)
    if not is_same:
        texts = [await _lines(blobs, entry) for entry in sides]
        body += _hunks(path, *texts, existed=bool(was), exists=bool(now))
    return body and f"diff --git a/{path} b/{path}\n{body}"


async def versions(
    store: Store, run_id: str, path: str | None, offset: int = 0, limit: int | None = None
) -> list[FileVersion]:
    counts, wanted = Counter[str](), []
    for item in await store.log.artifacts(run_id):
        written = only([item.event], ev.ArtifactWritten)
        counts[written.path] += 1
        if path is None or written.path == path.removeprefix("./"):
            place = {"version": counts[written.path], "thread_id": item.thread_id, "written_at": item.processed_at}
            wanted.append((written, place))
    return [
        FileVersion.model_validate(dict(written) | place | {"diff": await _change(store.blobs, written)})
        for written, place in wanted[offset:][:limit]
    ]


async def _change(blobs: Blobs, written: ev.ArtifactWritten) -> str:
    try:
        after = await _text(blobs, written.digest, written.size)
        before = None if after is None else await _text(blobs, written.previous_digest)
    except MissingBlob:  # Who wrote what, and when, is still worth listing.
        before = after = None
    return _hunks(written.path, before, after, existed=bool(written.previous_digest))
