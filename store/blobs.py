"""Content-addressed files: the versions of workspace files, and the manifests that list them.

They are kept in a folder. With a bucket, that folder is this machine's cache of it.
"""

import asyncio
import fcntl
import hashlib
import os
import secrets
import tempfile
import time
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..ontology.errors import LongshiftError
from .bucket import Bucket, several_at_once

_CHUNK = 1 << 20
_MOST_SYNCED_SINGLY = 200  # Past this, flushing the whole machine once is quicker.
_LONGEST_DOWNLOAD_SECONDS = 86400


class MissingBlob(LongshiftError):
    """It is neither on this machine nor, intact, in the bucket."""


def _make_durable(paths: list[Path]) -> None:
    if len(paths) > _MOST_SYNCED_SINGLY:
        os.sync()
        return
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


class Blobs:
    def __init__(self, folder: Path, bucket: Bucket | None = None) -> None:
        self.folder = folder
        self.bucket = bucket

    def path(self, digest: str) -> Path:
        """Where it is, if this machine has it. `fetch` sees to that."""
        return self.folder / digest[:2] / digest[2:]

    async def fetch(self, digest: str) -> Path:
        """A blob's local path, after downloading it if need be. Raises MissingBlob."""
        if not (path := self.path(digest)).exists():
            await self._download(digest)
        return path

    async def absent(self, digests: Iterable[str]) -> set[str]:
        return await asyncio.to_thread(lambda: {digest for digest in digests if not self.path(digest).exists()})

    async def fetch_all(self, digests: Iterable[str]) -> None:
        await several_at_once(self._download, await self.absent(digests))

    async def share(self, digests: Collection[str]) -> None:
        """Make local blobs durable in the bucket, if there is one. Only then may the log refer to them."""
        if self.bucket:
            await self.bucket.store(digests, self.path)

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
        with (self.folder / "lock").open("a") as lock:
            fcntl.flock(lock, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            yield

    def sweep(self, keep: Container[str]) -> None:
        for file in [*self.folder.glob("??/*"), *self.folder.glob("draft-*")]:
            if file.parent.name + file.name not in keep:
                file.unlink()
        for file in self.folder.glob("download-*"):  # Readers do not hold the store.
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > _LONGEST_DOWNLOAD_SECONDS:
                    file.unlink()

    async def _download(self, digest: str) -> None:
        name = f"The recorded file {digest[:12]}"
        if self.bucket is None:
            raise MissingBlob(f"{name} is not on this machine. Run this on the project's host, or set blob_url.")
        hashed = hashlib.sha256()
        with tempfile.NamedTemporaryFile(dir=self.folder, prefix="download-") as draft:
            try:
                async for chunk in self.bucket.read(digest):
                    hashed.update(chunk)
                    await asyncio.to_thread(draft.write, chunk)
            except FileNotFoundError:
                await self.bucket.forget(digest)
                raise MissingBlob(f"{name} is neither on this machine nor in the bucket.") from None
            if hashed.hexdigest() != digest:
                await self.bucket.forget(digest)
                raise MissingBlob(f"{name} is damaged in the bucket: its content does not match its digest.")
            draft.flush()
            await asyncio.to_thread(os.fsync, draft.fileno())
            self.path(digest).parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                os.link(draft.name, self.path(digest))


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
