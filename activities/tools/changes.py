"""Applying a file change exactly once.

The new content is written beside the file, the change is logged with its hashes, and only then is the draft
renamed into place. The log decides: without the entry nothing happened, and with it any retry finishes the rename.
"""

import hashlib
import stat
from contextlib import suppress

from ...ontology import events as ev
from ..workspace.folder import Folder, Refused, sibling
from .declaration import FileChange


def stage(folder: Folder, change: FileChange, tag: str, agent_id: str) -> ev.ArtifactWritten:
    current = folder.stat(change.path)
    mode = current and stat.S_IMODE(current.st_mode) & 0o777
    if mode is not None and not mode & stat.S_IWUSR:
        raise Refused(f"{change.path} is read-only.")
    try:
        folder.write(sibling(change.path, tag), change.content, mode)
    except OSError:
        with suppress(OSError):
            discard(folder, change.path, tag)
        raise
    return ev.ArtifactWritten(
        path=change.path,
        agent_id=agent_id,
        size=len(change.content),
        digest=hashlib.sha256(change.content).hexdigest(),
        previous_digest=change.previous_digest,
    )


def settle(folder: Folder, logged: ev.ArtifactWritten, tag: str) -> None:
    """Rename the draft into place if that is still owed. The hashes keep a late or stale try from doing it."""
    draft = sibling(logged.path, tag)
    if _digest(folder, draft) == logged.digest and _digest(folder, logged.path) == logged.previous_digest:
        with suppress(FileNotFoundError):
            folder.rename(draft, logged.path)
    else:
        discard(folder, logged.path, tag)


def discard(folder: Folder, path: str, tag: str) -> None:
    folder.remove(sibling(path, tag))


def _digest(folder: Folder, path: str) -> str | None:
    with suppress(OSError), folder.open(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]
    return None
