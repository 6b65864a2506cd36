"""Filling a new workspace from its project's repository."""

import asyncio
import secrets
from pathlib import Path

from ...ontology.projects import split_repository
from ..workspace.folder import remove_tree
from .running import git


async def clone(repository: str, into: Path, *options: str) -> None:
    address, branch = split_repository(repository)
    # Hard links would share files with the source.
    options = ("--quiet", "--no-local", "--template=", *options, *([f"--branch={branch}"] if branch else []))
    await git(into.parent, "clone", *options, "--", address, str(into), reaching=address)


async def clone_into_empty(repository: str, workspace: Path) -> None:
    """A crash leaves the workspace empty or whole, since the clone is made beside it."""
    prefix = f".{workspace.name}.clone-"
    for abandoned in workspace.parent.glob(f"{prefix}*"):
        await asyncio.to_thread(remove_tree, abandoned)
    draft = workspace.with_name(prefix + secrets.token_hex(4))
    try:
        await clone(repository, draft)
        draft.rename(workspace)
    finally:
        await asyncio.to_thread(remove_tree, draft)
