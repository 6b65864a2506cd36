"""Content-addressed files on disk: the versions of workspace files, and the manifests that list them."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_CHUNK = 1 << 20


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, digest: str) -> Path:
        return self._folder / digest[:2] / digest[2:]

    def put(self, source: BinaryIO) -> str:
        """Store a seekable stream durably and return its SHA-256."""
        digest = hashlib.file_digest(source, "sha256").hexdigest()  # pyright: ignore[reportArgumentType]
        if self.path(digest).exists():
            return digest
        source.seek(0)
        copied = hashlib.sha256()  # The source may be a live file that changed since it was hashed.
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix="draft-", delete=False) as draft:
            while chunk := source.read(_CHUNK):
                copied.update(chunk)
                draft.write(chunk)
            draft.flush()
            os.fsync(draft.fileno())
        target = self.path(copied.hexdigest())
        target.parent.mkdir(exist_ok=True)
        Path(draft.name).replace(target)
        return copied.hexdigest()

    def sync(self, digests: set[str]) -> None:
        """Make the names of new blobs durable, once per folder rather than once per blob."""
        for folder in {self.path(digest).parent for digest in digests} | {self._folder}:
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    @contextmanager
    def held(self, *, exclusive: bool = False) -> Iterator[None]:
        """Writers hold the store until their blobs are referred to; a sweep holds it alone.

        Raises BlockingIOError when it cannot be had now.
        """
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            yield

    def sweep(self, keep: Container[str]) -> None:
        for file in [*self._folder.glob("??/*"), *self._folder.glob("draft-*")]:
            if file.parent.name + file.name not in keep:
                file.unlink()
