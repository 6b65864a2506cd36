"""Content-addressed files on disk: the versions of workspace files, and the manifests that list them."""

import fcntl
import hashlib
import os
import secrets
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_CHUNK = 1 << 20
_MOST_SYNCED_SINGLY = 200  # Past this, flushing the whole machine once is quicker.


def _make_durable(paths: list[Path]) -> None:
    if len(paths) > _MOST_SYNCED_SINGLY:
        os.sync()
        return
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest[2:]

    @contextmanager
    def adding(self) -> Iterator["Batch"]:
        """All that is put in the block is durable when it ends. A blob gets its name only once its content is."""
        batch = Batch(self)
        try:
            yield batch
            _make_durable(list(batch.drafts.values()))
            folders = {self.path(digest).parent for digest in batch.drafts}
            new_folders = [folder for folder in folders if not folder.exists()]
            for folder in new_folders:
                folder.mkdir(exist_ok=True)
            while batch.drafts:
                digest, draft = batch.drafts.popitem()
                draft.replace(self.path(digest))
            _make_durable([*folders, *[self.folder] * bool(new_folders)])
        finally:
            for draft in batch.drafts.values():
                draft.unlink(missing_ok=True)

    @contextmanager
    def held(self, *, exclusive: bool = False) -> Iterator[None]:
        """Writers hold the store until their blobs are referred to; a sweep holds it alone.

        Raises BlockingIOError when it cannot be had now.
        """
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            yield

    def sweep(self, keep: Container[str]) -> None:
        for file in [*self.folder.glob("??/*"), *self.folder.glob("draft-*")]:
            if file.parent.name + file.name not in keep:
                file.unlink()


class Batch:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self.drafts: dict[str, Path] = {}

    def put(self, source: BinaryIO) -> str:
        """Store a seekable stream and return its SHA-256."""
        digest = _copy(source, None)
        if digest in self.drafts or self._blobs.path(digest).exists():
            return digest
        source.seek(0)
        draft = self._blobs.folder / f"draft-{secrets.token_hex(8)}"
        with draft.open("xb") as file:
            digest = _copy(source, file)  # The source may be a live file that changed since it was hashed.
        if self.drafts.setdefault(digest, draft) != draft:
            draft.unlink()
        return digest


def _copy(source: BinaryIO, target: BinaryIO | None) -> str:
    hashed = hashlib.sha256()
    while chunk := source.read(_CHUNK):
        hashed.update(chunk)
        if target:
            target.write(chunk)
    return hashed.hexdigest()
