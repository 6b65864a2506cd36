"""The files that one agent's tools can reach: the workspace and its mounts, at the paths where commands see them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ...ontology.files import MOUNT
from ..sandbox.protocol import Mount
from .folder import Folder, Refused, in_git


class Mounted(Folder):
    """Its paths are absolute, which tells them from the workspace's."""

    def __init__(self, mount: Mount) -> None:
        super().__init__(mount.source, mount.target)
        self.read_only = mount.read_only

    def locate(self, written: str) -> str:
        return str(PurePosixPath(self.mount, super().locate(str(PurePosixPath(MOUNT, written.strip())))))

    @contextmanager
    def directory(self, path: str | PurePosixPath, *, create: bool = False) -> Iterator[int]:
        with super().directory(PurePosixPath(path).relative_to(self.mount), create=create) as descriptor:
            yield descriptor

    @contextmanager
    def beside(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        is_whole = path == self.mount  # It may be a single file.
        around = (
            Folder(self.root.parent, "").beside(self.root.name) if is_whole else super().beside(path, create=create)
        )
        with around as found:
            yield found


class View:
    def __init__(self, workspace: Folder, mounts: Sequence[Mount], read_only: str | None) -> None:
        self._workspace, self._mounts, self._read_only = workspace, list(map(Mounted, mounts)), read_only

    def holding(self, path: str) -> Folder:
        full = PurePosixPath(MOUNT, path.strip())
        return next((folder for folder in self._mounts if full.is_relative_to(folder.mount)), self._workspace)

    def locate(self, written: str) -> tuple[Folder, str]:
        folder = self.holding(written)
        path = folder.locate(written)
        if (beneath := self.holding(path)) is not folder:  # A link, or `..`, led into a mount.
            return beneath, beneath.locate(path)
        return folder, path

    def locate_to_write(self, written: str) -> tuple[Folder, str]:
        folder, path = self.locate(written)
        if in_git(path) or in_git(written):
            raise Refused(".git is read-only.")
        if isinstance(folder, Mounted) and (folder.read_only or path == folder.mount):
            raise Refused(
                f"{folder.mount} is {'read-only' if folder.read_only else 'a mount, which cannot be replaced'}."
            )
        if self._read_only and Path(path).is_relative_to(self._read_only):
            raise Refused(f"{self._read_only} is read-only for you.")
        return folder, path
