"""A checkout's objects and branches, without its configuration, hooks or index.

An agent may have made a workspace's `.git`, so git never runs in it. It runs in a repository of ours, whose objects
and refs are links to the checkout's.
"""

import asyncio
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...ontology.errors import BadInput
from .cloning import clone
from .running import git

_SHARED = "objects", "refs", "packed-refs", "reftable", "shallow", "info"
_FORMATS = {"objectformat": ("sha1", "sha256"), "refstorage": ("files", "reftable")}


@dataclass(frozen=True)
class Repository:
    scratch: Path  # Holds the repository as `git`, and an empty working tree as `tree`.

    @property
    def tree(self) -> Path:
        return self.scratch / "tree"

    async def git(
        self,
        *arguments: str,
        given: bytes = b"",
        reaching: str | None = None,
        variables: Mapping[str, str] = {},
        fine: Collection[int] = (0,),
    ) -> bytes:
        self.tree.mkdir(exist_ok=True)
        places = {"GIT_DIR": str(self.scratch / "git"), "GIT_WORK_TREE": str(self.tree), **variables}
        return await git(self.tree, *arguments, given=given, reaching=reaching, variables=places, fine=fine)

    async def commit_at(self, name: str) -> str | None:
        found = await self.git(
            "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", fine=(0, 1)
        )
        return found.decode().strip() or None

    @classmethod
    async def cloned(cls, repository: str, scratch: Path) -> "Repository":
        await clone(repository, scratch / "git", "--bare")
        return cls(scratch)

    @classmethod
    async def borrowed(cls, checkout: Path, scratch: Path) -> "Repository":
        own, common = _git_folders(checkout)
        await asyncio.to_thread(_refuse_ways_out, own, common)
        (ours := scratch / "git").mkdir()
        for name in _SHARED:
            (ours / name).symlink_to(common / name)
        (ours / "HEAD").write_bytes((own / "HEAD").read_bytes())
        config = "[core]\nrepositoryformatversion = 1\nlogAllRefUpdates = false\n[extensions]\n"
        for key, known in _FORMATS.items():
            asked = "config", "--no-includes", f"--file={common / 'config'}", f"extensions.{key}"
            if (value := (await git(scratch, *asked, fine=(0, 1))).decode(errors="replace").strip()) in known:
                config += f"{key} = {value}\n"
        (ours / "config").write_text(config)
        return cls(scratch)


def _git_folders(checkout: Path) -> tuple[Path, Path]:
    """The checkout's own, and the one that it shares with the other worktrees of its repository."""
    marker = checkout / ".git"
    if marker.is_dir() and not marker.is_symlink():
        return marker, marker
    if _is_plain_file(marker):
        own = (checkout / _named_in(marker).removeprefix("gitdir: ")).resolve()
        # Only the repository's owner can have made it name this folder in return.
        is_outside = not own.is_relative_to(checkout) and own.parent.name == "worktrees"
        if is_outside and _is_plain_file(own / "gitdir") and (own / _named_in(own / "gitdir")).resolve() == marker:
            return own, own.parents[1]
    raise BadInput(f"{marker} is neither a repository nor a worktree of one, so nothing is written to it.")


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _named_in(file: Path) -> str:
    with file.open("rb") as opened:
        return os.fsdecode(opened.readline(4096).replace(b"\0", b"")).strip()


def _refuse_ways_out(own: Path, common: Path) -> None:
    """Through a link or an alternate, git would read or write some other repository of this machine."""
    if os.path.lexists(common / "objects/info/alternates"):
        raise BadInput(f"{common} borrows objects from another repository, which an export does not follow.")
    if not (_is_plain_file(own / "HEAD") and (common / "objects").is_dir() and (common / "refs").is_dir()):
        raise BadInput(f"{own} is not a Git repository.")
    waiting = [common / name for name in (*_SHARED, "config") if os.path.lexists(common / name)]
    while waiting:
        if (path := waiting.pop()).is_symlink() or not (path.is_file() or path.is_dir()):
            raise BadInput(f"{path} is a link or a special file, which an export does not follow.")
        waiting += path.iterdir() if path.is_dir() else ()
