"""Applying a file change exactly once.

The new content is written beside the file, the change is logged with its hashes, and only then is the draft renamed
into place. The log decides: without the entry nothing happened, and with it any retry finishes the rename. Each try has
a draft of its own, so one that stalled and wakes up later can spoil nothing.
"""

import hashlib
import io
import secrets
import stat
from contextlib import suppress

from ...ontology import events as ev
from ...store.blobs import Blobs
from ..workspace.folder import Folder, Refused, sibling
from .declaration import FileChange


def stage(folder: Folder, blobs: Blobs, change: FileChange, agent_id: str) -> ev.ArtifactWritten:
    current = folder.stat(change.path)
    mode = current and stat.S_IMODE(current.st_mode) & 0o777
    if mode is not None and not mode & stat.S_IWUSR:
        raise Refused(f"{change.path} is read-only.")
    with blobs.adding() as batch:
        staged = ev.ArtifactWritten(
            path=change.path,
            agent_id=agent_id,
            size=len(change.content),
            digest=batch.put(io.BytesIO(change.content)),
            previous_digest=None if change.previous is None else batch.put(io.BytesIO(change.previous)),
            draft=secrets.token_hex(4),
        )
    try:
        folder.write(_draft(staged), change.content, mode)
    except OSError:
        with suppress(OSError):
            discard(folder, staged)
        raise
    return staged


def settle(folder: Folder, logged: ev.ArtifactWritten) -> None:
    """Rename the draft into place if that is still owed, and the file has not changed meanwhile."""
    if _digest(folder, logged.path) == logged.previous_digest:
        with suppress(FileNotFoundError):
            folder.rename(_draft(logged), logged.path)
    else:
        discard(folder, logged)


def discard(folder: Folder, staged: ev.ArtifactWritten) -> None:
    folder.remove(_draft(staged))


def _draft(artifact: ev.ArtifactWritten) -> str:
    return sibling(artifact.path, artifact.draft or "")


def _digest(folder: Folder, path: str) -> str | None:
    with suppress(OSError), folder.open(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]
    return None
