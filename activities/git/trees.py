"""Applying the difference between two recorded workspaces to a commit, and nothing else."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...ontology.errors import Conflict, LongshiftError
from ...ontology.files import Entry, Manifest, git_mode, printable
from ...store.blobs import Blobs
from ..workspace.snapshots import contents_of, differing_paths
from .repository import Repository

_MOST_NAMED = 10
_LARGEST_MERGED = 16 * 2**20


class _Version(NamedTuple):
    mode: str
    name: str  # Of its object.


class Applied(NamedTuple):
    tree: str
    files: int
    ignored: int


def _listing(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def _listed(output: bytes) -> list[str]:
    return [os.fsdecode(item) for item in output.split(b"\0")[:-1]]


class Grafter:
    """`prefix` is the workspace's place in the repository, such as `site/`."""

    def __init__(self, repository: Repository, blobs: Blobs, before: Manifest, after: Manifest, prefix: str) -> None:
        self._repository, self._git, self._blobs = repository, repository.git, blobs
        self._changed = [prefix + path for path in differing_paths(before, after)]
        self._before, self._after = (
            {prefix + path: entry for path, entry in files.items() if git_mode(entry)} for files in (before, after)
        )

    async def onto(self, parent: str | None) -> Applied:
        await self._git("read-tree", parent or "--empty")
        base = (await self._git("write-tree")).decode().strip()
        rows = (row.split("\t", 1) for row in _listed(await self._git("ls-files", "--stage", "-z")))
        tracked = {path: _Version(*facts.split()[:2]) for facts, path in rows}
        changed = [path for path in self._changed if path in self._before or path in self._after]
        ignored = await self._ignored([path for path in changed if path not in tracked])
        paths = [path for path in changed if path not in ignored]
        old, new = (
            await self._stored(self._before, paths, keep=False),
            await self._stored(self._after, paths, keep=True),
        )

        wanted, clashes = dict[str, _Version | None](), list[str]()
        for path in paths:
            ours, was, now = tracked.get(path), old.get(path), new.get(path)
            if now in (was, ours):
                continue
            if ours == was:
                wanted[path] = now
            elif ours and was and now and (merged := await self._merged(path, ours, was, now)):
                wanted[path] = merged
            else:
                clashes.append(path)
        gone = _Version("0", "0" * len(base))
        lines = (f"{' '.join(wanted[path] or gone)}\t{path}" for path in sorted(wanted, key=lambda p: bool(wanted[p])))
        await self._git("update-index", "-z", "--index-info", given=_listing(lines))
        tree = (await self._git("write-tree")).decode().strip()
        # A file in the place of a folder or a submodule would silently push that out.
        differing = _listed(await self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, tree))
        if clashes := sorted({*clashes, *(path for path in differing if path not in wanted)}):
            more = f" and {len(clashes) - _MOST_NAMED:,} more" * (len(clashes) > _MOST_NAMED)
            raise Conflict(
                f"The run's changes clash with what is committed, in {', '.join(map(printable, clashes[:_MOST_NAMED]))}"
                f"{more}. Commit what the run began from, or export the earlier run and give its branch as --onto."
            )
        return Applied(tree, len(differing), len(ignored & self._after.keys()))

    async def _ignored(self, paths: list[str]) -> set[str]:
        """By the .gitignore files as the run left them."""
        for path, entry in self._after.items():
            if PurePosixPath(path).name == ".gitignore" and entry.kind == "file":
                (file := self._repository.tree / path).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes((await self._blobs.fetch(entry.content)).read_bytes())
        given = _listing(f"./{path}" for path in paths)  # A leading colon would mean something.
        found = await self._git("check-ignore", "--no-index", "--stdin", "-z", given=given, fine=(0, 1))
        return {path.removeprefix("./") for path in _listed(found)}

    async def _stored(self, files: Manifest, paths: list[str], *, keep: bool) -> dict[str, _Version]:
        entries = {path: files[path] for path in paths if path in files}
        await self._blobs.fetch_all(contents_of(entries.values()))
        given = b"".join(os.fsencode(self._file_of(entry, n)) + b"\n" for n, entry in enumerate(entries.values()))
        names = (await self._git("hash-object", *["-w"] * keep, "--no-filters", "--stdin-paths", given=given)).split()
        return {
            path: _Version(git_mode(entry) or "", name.decode())
            for (path, entry), name in zip(entries.items(), names, strict=True)
        }

    def _file_of(self, entry: Entry, number: int) -> Path:
        if entry.kind == "file":
            return self._blobs.path(entry.content)
        (file := self._repository.scratch / f"link-{number}").write_bytes(os.fsencode(entry.content))
        return file

    async def _merged(self, path: str, ours: _Version, was: _Version, now: _Version) -> _Version | None:
        """For a file that did not begin as it is committed: with uncommitted edits, say, which must stay out."""
        entries = self._before[path], self._after[path]
        is_file = all(version.mode.startswith("100") for version in (ours, was, now))
        if not is_file or any(entry.size > _LARGEST_MERGED for entry in entries):
            return None
        mode = ours.mode if was.mode == now.mode else now.mode
        if was.name == now.name or ours.name in (was.name, now.name):
            return _Version(mode, ours.name if was.name == now.name else now.name)
        committed = await self._git("cat-file", "blob", ours.name)
        texts = [self._blobs.path(entry.content).read_bytes() for entry in entries]
        if b"\r\n" in texts[0] and b"\r\n" not in committed:  # The checkout converts line endings.
            texts = [text.replace(b"\r\n", b"\n") for text in texts]
        files = [self._repository.scratch / name for name in ("ours", "base", "theirs")]
        for file, text in zip(files, [committed, *texts], strict=True):
            file.write_bytes(text)
        try:
            merged = await self._git("merge-file", "--stdout", *map(str, files))
        except LongshiftError:  # It conflicts, or is binary.
            return None
        name = await self._git("hash-object", "-w", "--no-filters", "--stdin", given=merged)
        return _Version(mode, name.decode().strip())
