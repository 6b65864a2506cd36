"""File access that cannot leave a folder, whatever the commands inside it do meanwhile."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Refused(Exception):
    """A tool will not do what it was asked. The message goes to the model."""


class Folder:
    """Paths are walked one part at a time without following links, so swapping one in gains nothing."""

    def __init__(self, root: Path, mount: str) -> None:
        self.root = root
        self.mount = mount

    def locate(self, written: str) -> str:
        """The relative path that an agent's path leads to, with the links that stay inside resolved."""
        path = PurePosixPath(written.strip())
        if path.is_relative_to(self.mount):
            path = path.relative_to(self.mount)
        if path.is_absolute() or not written.strip().isprintable() or path.parts[:1] == ("~",):
            raise Refused(f"{written!r} is outside the workspace. Use a relative path, such as 'docs/notes.md'.")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise Refused(f"{written!r} leads outside the workspace.")
        return real.relative_to(self.root).as_posix()

    @contextmanager
    def directory(self, path: str | PurePosixPath, *, create: bool = False) -> Iterator[int]:
        descriptor = os.open(self.root, _DIRECTORY)
        try:
            for part in PurePosixPath(path).parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                        os.fsync(descriptor)
                descriptor, outer = os.open(part, _DIRECTORY, dir_fd=descriptor), descriptor
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def beside(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open directory that holds `path`, and its last part."""
        pure = PurePosixPath(path)
        with self.directory(pure.parent, create=create) as descriptor:
            yield descriptor, pure.name or "."

    def open(self, path: str) -> BinaryIO:
        with self.beside(path) as (directory, name):
            # Without O_NONBLOCK, opening a named pipe would hang.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            raise OSError(errno.EISDIR, "Is a directory" if stat.S_ISDIR(mode) else "Is not a regular file")
        return os.fdopen(descriptor, "rb")

    def stat(self, path: str) -> os.stat_result | None:
        with suppress(FileNotFoundError, NotADirectoryError), self.beside(path) as (directory, name):
            return os.stat(name, dir_fd=directory, follow_symlinks=False)
        return None

    def write(self, path: str, content: bytes | BinaryIO, mode: int | None = None) -> None:
        """Write a file durably, in place. To change a file that others may read, write beside it and rename."""
        with self.beside(path, create=True) as (directory, name):
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(name, flags, 0o666, dir_fd=directory), "wb") as file:
                file.write(content) if isinstance(content, bytes) else shutil.copyfileobj(content, file)
                file.flush()
                if mode is not None:
                    os.fchmod(file.fileno(), mode)
                os.fsync(file.fileno())

    def rename(self, sibling: str, path: str) -> None:
        with self.beside(path) as (directory, name):
            os.replace(PurePosixPath(sibling).name, name, src_dir_fd=directory, dst_dir_fd=directory)
            os.fsync(directory)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self.beside(path) as (directory, name):
            os.unlink(name, dir_fd=directory)

    def walk(
        self, start: str = ".", enter: Callable[[str], bool] = lambda _: True
    ) -> Iterator[tuple[str, os.stat_result | None]]:
        """All below `start`, shallowest first. A directory that cannot be listed comes again, with None."""
        level = [start]
        while level:
            below = []
            for parent in level:
                try:
                    with self.directory(parent) as descriptor, os.scandir(descriptor) as listing:
                        entries = sorted(_with_status(listing), key=lambda pair: pair[0])
                except PermissionError:
                    yield parent, None
                    continue
                except (FileNotFoundError, NotADirectoryError):
                    if parent == start:
                        raise
                    continue
                for name, status in entries:
                    path = name if parent == "." else f"{parent}/{name}"
                    yield path, status
                    if stat.S_ISDIR(status.st_mode) and enter(path):
                        below.append(path)
            level = below


def _with_status(listing: Iterator[os.DirEntry[str]]) -> Iterator[tuple[str, os.stat_result]]:
    for entry in listing:
        with suppress(FileNotFoundError):
            yield entry.name, entry.stat(follow_symlinks=False)


def in_git(path: str) -> bool:
    # Folded, because some file systems ignore case.
    return ".git" in path.lower().split("/")


def sibling(path: str, tag: str) -> str:
    """Where a file's next version is written before it is renamed into place."""
    return str(PurePosixPath(path).parent / f".longshift-{tag}.tmp")


def is_draft(path: str) -> bool:
    return path.endswith(".tmp") and path.rpartition("/")[2].startswith(".longshift-")


def remove_tree(path: Path) -> None:
    """Delete a folder that Longshift made, even where commands left parts of it read-only."""
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    if path.exists():
        shutil.rmtree(path)
