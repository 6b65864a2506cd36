"""What a run changed, read from the recorded versions of its files."""

from difflib import unified_diff

from ..activities.workspace.snapshots import Snapshots
from ..ontology import events as ev
from ..ontology.errors import BadInput
from ..ontology.files import changed_paths, printable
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
    return None if b"\x00" in content else [line.decode(errors="replace") for line in content.splitlines(keepends=True)]


def file_diff(blobs: Blobs, path: str, old: str | None, new: str | None) -> str:
    before, after = _text(blobs, old), _text(blobs, new)
    names = f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null"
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
        file_diff(
            store.blobs,
            printable(path),
            *(m[path].content if path in m and m[path].kind != "folder" else None for m in (before, after)),
        )
        for path in changed_paths(before, after)
    )


async def versions(store: Store, run_id: str, path: str | None) -> list[FileVersion]:
    counts: dict[str, int] = {}
    found = []
    for item in await store.log.artifacts(run_id):
        written = only([item.event], ev.ArtifactWritten)
        counts[written.path] = counts.get(written.path, 0) + 1
        if path is None or written.path == path.removeprefix("./"):
            changes = file_diff(store.blobs, written.path, written.previous_digest, written.digest)
            place = {"version": counts[written.path], "thread_id": item.thread_id, "written_at": item.processed_at}
            found.append(FileVersion.model_validate(dict(written) | place | {"diff": changes}))
    return found
