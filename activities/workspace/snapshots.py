"""Recording a workspace, and putting a recorded one back."""

import asyncio
import io
import json
import os
import stat
import time
import zlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from ...ontology.errors import LongshiftError
from ...ontology.files import MOUNT, Entry, Manifest, essence_of
from ...settings import Settings
from ...store.blobs import Batch, Blobs, MissingBlob
from ...store.database import Store
from ...store.tables import Project
from ..brevity import may_take_time
from .folder import Folder, in_git, is_draft, sibling

# A file changed this recently could change again without its timestamps moving.
_CLOCK_GRAIN_NS = 2 * 10**9
_LARGEST_SIFTED = 1 << 16
_SMALL_FILES, _SMALL_BYTES = 1000, 20 << 20  # A workspace within these is recorded in a moment.
_SHORT_LISTING_BYTES = 8192
GIT = Entry("unreadable", ".git")  # Its place is recorded, so that sandboxes can protect it; its content is not.

T = TypeVar("T")


def folder_of(project: Project) -> Folder:
    return Folder(Path(project.local_path), MOUNT)


class Snapshots:
    """A snapshot is the digest of a manifest, which lists the digests of the files."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._blobs = store.blobs
        self._settings = settings

    @asynccontextmanager
    async def taken(self, project: Project, *, tidy: bool = False) -> AsyncIterator[tuple[str, Manifest]]:
        """Record the workspace. Log the snapshot inside this block, or a sweep may remove it.

        With `tidy`, drafts that a dead worker left behind are removed.
        """
        async with self.holding(exclusive=False):
            latest = await self._to_build_on(project)
            snapshot, files = await asyncio.to_thread(self._record, folder_of(project), latest, tidy)
            await self._share_snapshot(snapshot, files, latest)
            yield snapshot, files

    async def of_stored(self, files: Manifest) -> str:
        """A snapshot of files whose content is stored already. Hold the store until it is referred to."""
        await self.share([snapshot := await asyncio.to_thread(self._store_listing, [None, files])])
        return snapshot

    async def manifest(self, snapshot: str) -> Manifest:
        """Raises MissingBlob."""
        return await self._listed(_manifest, snapshot, await self._parts_of(snapshot))

    async def share(self, digests: Collection[str]) -> None:
        try:
            await self._blobs.share(digests)
        except ConnectionError:
            may_take_time("wait for the bucket")
            raise

    async def reader(self, files: Manifest) -> Callable[[str], str]:
        """Reads recorded files as text, so that a gate sees the same moment throughout and can follow no link."""
        if self._blobs.bucket and (absent := await self._blobs.absent(contents_of(files.values()))):
            may_take_time("download recorded files")
            await self._blobs.fetch_all(absent)

        def read(path: str) -> str:
            if path not in files or files[path].kind != "file":
                return ""
            with self._blobs.path(files[path].content).open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(self._settings.max_file_mb << 20)

        return read

    async def put_back(self, folder: Folder, wanted: Manifest, now: Manifest) -> None:
        """No file is touched until all that is needed is at hand."""
        differing = await asyncio.to_thread(differing_paths, wanted, now)
        await self._blobs.fetch_all(contents_of(map(wanted.get, differing)))
        await asyncio.to_thread(self._restore, folder, wanted, now, differing)

    async def sweep(self) -> None:
        """Delete the blobs that no run or deployment refers to."""
        if self._blobs.bucket:  # First, since it downloads listings, and writers wait while the folder is held.
            await self._blobs.bucket.sweep(await self._in_use())
        async with self.holding(exclusive=True):
            await asyncio.to_thread(self._blobs.sweep, await self._in_use())

    async def _in_use(self) -> set[str]:
        snapshots, keep = await self._store.log.blobs_in_use()
        snapshots |= await self._store.hosts.kept_snapshots() | await self._store.deployments.snapshots()
        keep, listed = keep - {None} | snapshots, set[str]()
        for snapshot in snapshots:
            try:
                parts = await self._parts_of(snapshot)
            except MissingBlob:  # It is another host's.
                continue
            for part in parts - listed:
                keep |= {part, *contents_of((await asyncio.to_thread(_stored, self._blobs, part))[1].values())}
            listed |= parts
        return keep

    @asynccontextmanager
    async def holding(self, *, exclusive: bool) -> AsyncIterator[None]:
        """Keeps a sweep away from blobs that are stored but not yet logged."""
        with ExitStack() as stack:
            while True:
                with suppress(BlockingIOError):
                    stack.enter_context(self._blobs.held(exclusive=exclusive))
                    break
                may_take_time("wait for a sweep")
                await asyncio.sleep(0.05)
            yield

    async def _to_build_on(self, project: Project) -> str | None:
        with suppress(MissingBlob):
            if latest := await self._store.runs.latest_snapshot(project):
                await self._parts_of(latest)
                return latest
        return None

    async def _parts_of(self, snapshot: str) -> set[str]:
        """The blobs that a snapshot's listing is stored in, fetched."""
        await self._blobs.fetch(snapshot)
        if base := (await self._listed(_stored, snapshot, [snapshot]))[0]:
            await self._blobs.fetch(base)
        return {snapshot, base or snapshot}

    async def _listed(self, read: Callable[[Blobs, str], T], snapshot: str, parts: Iterable[str]) -> T:
        """A short listing is read in less time than it takes to wake a thread."""
        if sum(self._blobs.path(part).stat().st_size for part in parts) <= _SHORT_LISTING_BYTES:
            return read(self._blobs, snapshot)
        return await asyncio.to_thread(read, self._blobs, snapshot)

    async def _share_snapshot(self, snapshot: str, files: Manifest, latest: str | None) -> None:
        """The listing goes last, so that a snapshot which the bucket has is whole there."""
        if bucket := self._blobs.bucket:
            contents = contents_of(files.values())
            if latest and not await bucket.lacks([latest]):
                contents -= contents_of((await self.manifest(latest)).values())
            await self.share(contents | (await self._parts_of(snapshot) - {snapshot}))
            await self.share([snapshot])

    def _record(self, folder: Folder, latest: str | None, tidy: bool) -> tuple[str, Manifest]:
        known = _manifest(self._blobs, latest) if latest else {}
        entries, to_read = self._scan(folder, known, tidy)
        with self._blobs.adding() as batch:
            entries |= {path: entry for path in to_read if (entry := self._store_file(folder, path, batch))}
        if latest and entries == known:
            return latest, known
        # Only what differs from the last whole listing is stored, until that is no longer a saving.
        base = (_stored(self._blobs, latest)[0] or latest) if latest and known else None
        whole = _manifest(self._blobs, base) if base else {}
        changes = {p: e for p, e in entries.items() if whole.get(p) != e} | dict.fromkeys(whole.keys() - entries.keys())
        stored = [base, changes] if len(changes) < len(entries) // 4 else [None, entries]
        return self._store_listing(stored), entries

    def _store_listing(self, stored: Sequence[object]) -> str:
        with self._blobs.adding() as batch:
            return batch.put(io.BytesIO(zlib.compress(json.dumps(stored).encode(), 1)))

    def _scan(self, folder: Folder, known: Manifest, tidy: bool) -> tuple[dict[str, Entry], list[str]]:
        """The entries that need no reading, and the paths of the files that do."""
        entries: dict[str, Entry] = {}
        to_read: list[str] = []
        size, limits = 0, self._settings
        if not folder.root.is_dir():
            raise LongshiftError(f"The workspace {folder.root} is gone.")
        for path, status in folder.walk(enter=lambda path: not in_git(path)):
            if status is None:
                entries[path] = Entry("unreadable")
            elif in_git(path) and not stat.S_ISLNK(status.st_mode):
                entries[path] = GIT
            elif stat.S_ISDIR(status.st_mode):
                entries[path] = Entry("folder", mode=stat.S_IMODE(status.st_mode))
            elif stat.S_ISLNK(status.st_mode):
                with suppress(OSError), folder.beside(path) as (directory, name):
                    entries[path] = Entry("link", os.readlink(name, dir_fd=directory))
            elif is_draft(path):
                if tidy:
                    folder.remove(path)
            elif stat.S_ISREG(status.st_mode):
                size += status.st_size
                if (entry := known.get(path)) and entry.stamp == _stamp(status):
                    entries[path] = entry
                else:
                    to_read.append(path)
            if len(entries) + len(to_read) > _SMALL_FILES or size > _SMALL_BYTES:
                may_take_time("record a large workspace")
            if len(entries) + len(to_read) > limits.max_workspace_files:
                raise _too_big(folder, f"{limits.max_workspace_files:,} files", "max_workspace_files")
            if size > limits.max_workspace_gb * 2**30:
                raise _too_big(folder, f"{limits.max_workspace_gb} GB", "max_workspace_gb")
        return entries, to_read

    def _store_file(self, folder: Folder, path: str, batch: Batch) -> Entry | None:
        try:
            file = folder.open(path)
        except PermissionError:
            return Entry("unreadable")
        except OSError:
            return None  # Removed or replaced since the scan.
        with file:
            status = os.fstat(file.fileno())
            settled = time.time_ns() - status.st_ctime_ns > _CLOCK_GRAIN_NS
            essence = essence_of(file.read()) if status.st_size <= _LARGEST_SIFTED else None
            file.seek(0)
            digest = batch.put(file)
        return Entry(
            "file",
            digest,
            stat.S_IMODE(status.st_mode),
            status.st_size,
            digest[:16] if essence is None else essence,
            _stamp(status) * settled,
        )

    def _restore(self, folder: Folder, wanted: Manifest, now: Manifest, differing: list[str]) -> None:
        for path in reversed(differing):
            if path in now and (path not in wanted or wanted[path].kind != now[path].kind or now[path].kind == "link"):
                with folder.beside(path) as (directory, name):
                    if now[path].kind != "folder":
                        os.unlink(name, dir_fd=directory)
                    else:
                        with suppress(OSError):  # It still holds something that has no copy.
                            os.rmdir(name, dir_fd=directory)
        for path in differing:
            if path in wanted:
                self._make(folder, path, wanted[path])
        for path in reversed(differing):
            if path in wanted and wanted[path].kind == "folder":
                with folder.directory(path) as directory:
                    os.fchmod(directory, wanted[path].mode)

    def _make(self, folder: Folder, path: str, entry: Entry) -> None:
        if entry.kind == "file":
            with self._blobs.path(entry.content).open("rb") as content:
                folder.write(draft := sibling(path, "restore"), content, entry.mode)
            folder.rename(draft, path)
        elif entry.kind == "link":
            with folder.beside(path, create=True) as (directory, name):
                os.symlink(entry.content, name, dir_fd=directory)
        else:
            with folder.directory(path, create=True):
                pass


def contents_of(entries: Iterable[Entry | None]) -> set[str]:
    return {entry.content for entry in entries if entry and entry.kind == "file"}


def differing_paths(wanted: Manifest, now: Manifest) -> list[str]:
    """What a restore must change. What could not be read, then or now, has no copy, so it is left alone."""

    def has_a_copy(path: str) -> bool:
        places = (str(place) for place in (Path(path), *Path(path).parents))
        return not any(m[p].kind == "unreadable" for p in places for m in (wanted, now) if p in m)

    paths = (path for path in wanted.keys() | now.keys() if _identity(wanted, path) != _identity(now, path))
    return sorted(filter(has_a_copy, paths))


def _identity(manifest: Manifest, path: str) -> tuple[str, str, int] | None:
    return manifest[path].identity if path in manifest else None


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino:x}.{status.st_size:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"


@lru_cache(maxsize=8)
def _stored(blobs: Blobs, snapshot: str) -> tuple[str | None, dict[str, Entry | None]]:
    """The snapshot that this one builds on, if any, and its own entries. None marks a path that is gone."""
    base, listed = json.loads(zlib.decompress(blobs.path(snapshot).read_bytes()))
    return base, {path: Entry(*fields) if fields else None for path, fields in listed.items()}


@lru_cache(maxsize=8)
def _manifest(blobs: Blobs, snapshot: str) -> Manifest:
    base, listed = _stored(blobs, snapshot)
    return {path: entry for path, entry in ({**_manifest(blobs, base), **listed} if base else listed).items() if entry}


def _too_big(folder: Folder, limit: str, setting: str) -> LongshiftError:
    return LongshiftError(f"{folder.root} holds over {limit}, too much to record. Raise the setting {setting}.")
